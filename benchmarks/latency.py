"""From request to decision over Kafka, at a steady rate. Each decision comes back as an impression.

The reader sees only committed records, as an ad server must.
"""

import random
import time
from functools import partial

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.bench import compared, experiments
from benchmarks.drain import final_counts, start_quix, start_streams
from tests.support.cluster import click, eventually, impression, request

PER_SECOND = 2000
WARM_UP_S = 6
SECONDS = 10


def _drive(cluster, seconds):
    """Each request's latency in milliseconds, from the moment that it was due to be sent."""
    producer, rng = cluster.producer(**{"linger.ms": 0, "socket.nagle.disable": True}), random.Random(1)
    consumer = Consumer({"bootstrap.servers": cluster.kafka_address, "group.id": "driver", "fetch.wait.max.ms": 100})
    consumer.assign([TopicPartition(f"{cluster.namespace}.decisions", n, OFFSET_BEGINNING) for n in range(4)])

    def send(message):
        producer.produce(cluster.events, msgspec.json.encode(message), message["id"], int(message["id"]) % 4)

    send(request(-1, "e0"))
    assert consumer.poll(60) is not None
    total, sent, latencies, start = int(seconds * PER_SECOND), 0, {}, time.perf_counter()
    while len(latencies) < total:
        now = time.perf_counter() - start
        assert now < seconds + 60, "requests went unanswered"
        while sent < min(now * PER_SECOND, total):
            send(request(sent, "e0"))
            sent += 1
        for record in consumer.consume(1000, 0) or consumer.consume(1, 0.001):
            decision = msgspec.json.decode(record.value())
            number, ts = int(decision["id"]), decision["decided_at"]
            if number >= 0:
                latencies.setdefault(number, time.perf_counter() - start - number / PER_SECOND)
                send(impression(number, decision["arm"], "e0", ts=ts))
                if rng.random() < 0.05:
                    send(click(number, "e0", ts=ts))
    producer.flush()
    consumer.close()
    return np.array([latencies[number] for number in range(total)]) * 1000


def percentiles(bench, start, check=lambda cluster, process, requests: None):
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1))
        process = start(cluster)
        latencies = _drive(cluster, WARM_UP_S + SECONDS * bench.scale)
        check(cluster, process, len(latencies))
    return np.percentile(latencies[WARM_UP_S * PER_SECOND :], [99, 50])


def ours(bench, client):
    def check(cluster, _, requests):
        eventually(lambda: cluster.report("e0")["impressions"] == requests)

    return percentiles(bench, lambda cluster: cluster.worker("--kafka-client", client), check)


def theirs(bench, start, **options):
    def check(_, process, requests):
        time.sleep(1)
        assert final_counts([process])["impressions"] == requests

    return percentiles(bench, lambda cluster: start(cluster, cluster.events, **options), check)


def run(bench):
    found = bench.medians(
        python=partial(ours, bench, "kafka-python"),
        confluent=partial(ours, bench, "confluent"),
        quix=partial(theirs, bench, start_quix, **{"linger.ms": 0}),
        streams=partial(theirs, bench, start_streams, commit_ms=10),
    )
    for side, client in (("python", "kafka-python"), ("confluent", "confluent-kafka")):
        p99, median = found[side]
        yield compared(f"Request to decision, p99, {client}", "ms", p99, found["streams"][0], "Kafka Streams", 2, True)
        yield compared("The same", "ms", p99, found["quix"][0], "Quix Streams", 2, True)
        yield compared("The same, median", "ms", median, found["quix"][1], "Quix Streams", 0.5, True)
