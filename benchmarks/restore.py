"""A worker that starts on an empty Redis, with a long history in Kafka, most of it older than the horizon."""

import json
import time

from confluent_kafka import Consumer, TopicPartition

from benchmarks.bench import ARMS
from optimizer.experiments.operations import Operations
from tests.support.cluster import eventually, request
from tests.support.oracle import DAY
from tests.support.stored import services_of

EVENTS, DAYS = 20_000_000, 20
_EVENT = b'{"type":"%s","experiment":"ads","id":"v%d","arm":"%s"}'


def _send_history(cluster, views, start):
    """The last ad is clicked in 10% of its views, and the others in 2%."""
    producer, arms = cluster.producer(**{"compression.type": "lz4"}), [arm.encode() for arm in ARMS]
    for view in range(views):
        at, arm = start + view * DAYS * DAY // views, view % len(arms)
        for kind in (b"impression", b"click")[: 1 + (view // len(arms) % (10 if arm == len(arms) - 1 else 50) == 0)]:
            producer.produce(cluster.events, _EVENT % (kind, view, arms[arm]), None, view % 4, timestamp=at)
        if view % 50_000 == 0:
            producer.flush()
    producer.flush()


def _first_answer(cluster):
    consumer = Consumer({"bootstrap.servers": cluster.kafka_address, "group.id": "driver", "fetch.wait.max.ms": 10})
    consumer.assign([TopicPartition(f"{cluster.namespace}.decisions", number, 0) for number in range(4)])
    decision = json.loads(consumer.poll(60).value())
    consumer.close()
    return decision


def run(bench):
    start, views = int(time.time() * 1000) - DAYS * DAY, int(EVENTS * bench.scale / 1.028)
    with bench.cluster(kafka_client="confluent") as cluster, services_of(cluster) as services:
        services.clock = lambda: start / 1000
        Operations(services).put("ads", {"arms": ARMS}, None)
        _send_history(cluster, views, start)
        cluster.drain()
        before = cluster.report("ads")
        bench.redis.client().flushall()
        cluster.send([request("first")])
        started, worker = time.perf_counter(), cluster.worker()
        decision = _first_answer(cluster)
        answered = time.perf_counter() - started
        assert (decision["arm"], decision["probability"] > 0.9) == (ARMS[-1], True)
        eventually(lambda: "The counts are in Redis" in worker.output, 600)
        restored, after = time.perf_counter() - started, cluster.report("ads")
    assert before["impressions"] == views
    assert all(before[key] == after[key] for key in ("impressions", "clicks", "events"))
    events = views + before["clicks"]
    yield (
        f"An empty Redis, {events:,} events over {DAYS} days",
        f"answers in {answered:.1f} s, exact in {restored:.1f} s",
    )
