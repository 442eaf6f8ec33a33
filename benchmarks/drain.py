"""Draining a backlog, beside Kafka Streams, Quix Streams and the bare client."""

import json
import os
import re
import time
from collections import Counter
from functools import partial

from benchmarks.backlog import backlog
from benchmarks.bench import ARM_COUNT, ARMS, compared, cpu_seconds, experiments, peer, streams_peer, timed
from tests.support.cluster import eventually, get

EVENTS = 4_000_000
# The slower peers and the variations get a smaller backlog, and so does our side of those rows.
FEWER_EVENTS = 1_000_000
CLIENTS = {"confluent-kafka": "confluent", "kafka-python": "kafka-python"}
STORE_IDS = """
local ids, hashes = ARGV[1], tonumber(ARGV[2])
for at = 1, #ids, 27 do
  local a, b, c = ids:byte(at, at + 2)
  local key = string.format('ids:%x', (a + b * 256 + c * 65536) % hashes)
  redis.call('HSETNX', key, ids:sub(at + 1, at + 7), ids:sub(at + 8, at + 26))
end
"""


def _until_answered(bench, cluster, work, start):
    """The processes, the seconds from their start to the last decision, and the CPU seconds of all but the broker."""
    redis_before, started, processes = bench.redis_cpu_seconds(), time.perf_counter(), start()
    while bench.length(f"{cluster.namespace}.decisions") < work.views:
        assert all(process.popen.poll() is None for process in processes), processes[0].output
        time.sleep(0.02)
    seconds, cpu = time.perf_counter() - started, sum(cpu_seconds(process.popen.pid) for process in processes)
    return processes, seconds, cpu + bench.redis_cpu_seconds() - redis_before


def ours(bench, work, client="confluent", workers=1):
    with bench.cluster(events_topic=work.topic, kafka_client=client) as cluster:
        cluster.apply(**work.experiments)
        processes, *cost = _until_answered(bench, cluster, work, lambda: [cluster.worker() for _ in range(workers)])

        def counted():
            metrics = get(f"{processes[0].url}/metrics")[1]
            sums = (
                re.findall(rf"^adbandit_arm_{kind}{{.*}} (\S+)$", metrics, re.M) for kind in ("impressions", "clicks")
            )
            return [sum(map(float, values)) for values in sums] == [work.views, work.clicks]

        eventually(counted, every=0.5)
    return cost


def start_quix(cluster, events, learner="thompson", **producer_config):
    state = cluster.directory / f"{cluster.namespace}-{len(cluster.processes)}"
    arguments = cluster.kafka_address, events, cluster.namespace, state, learner, json.dumps(producer_config)
    return cluster.start(*arguments, program=peer("quix.py"))


def start_streams(cluster, events, threads=1, commit_ms=1000):
    arguments = cluster.kafka_address, events, cluster.namespace, cluster.directory / cluster.namespace, ARM_COUNT
    return cluster.start(*arguments, threads, commit_ms, program=streams_peer())


def final_counts(processes):
    """What a peer's processes had counted, which they print as they stop."""
    counts = Counter()
    for process in processes:
        process.popen.terminate()
    for process in processes:
        process.wait()
        counts.update(json.loads(process.output.splitlines()[-1]))
    return counts


def theirs(start, bench, work, processes=1):
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1))
        started, *cost = _until_answered(
            bench, cluster, work, lambda: [start(cluster, work.topic) for _ in range(processes)]
        )
        # Transaction markers lengthen the decisions topic, so Kafka Streams may have a few records to go.
        time.sleep(1)
        assert final_counts(started) == Counter(impressions=work.views, clicks=work.clicks)
    return cost


def bare_client(bench, work):
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1))
        arguments = cluster.kafka_address, work.topic, f"{cluster.namespace}.decisions"
        return _until_answered(
            bench, cluster, work, lambda: [cluster.start(*arguments, program=peer("bare_client.py"))]
        )[1:]


def _net(bench, work, side):
    """What measures a side's events a second and CPU µs an event, less what it takes to start and answer once."""
    with backlog(bench, 0, arms=ARMS[:1], with_context="context" in work.experiments["e0"]) as tiny:
        start_up = side(bench, tiny._replace(experiments=work.experiments))

    def measure():
        seconds, cpu = (whole - start for start, whole in zip(start_up, side(bench, work), strict=True))
        return work.events / seconds, cpu / work.events * 1e6

    return measure


def rates(bench, work, **sides):
    return bench.medians(**{name: _net(bench, work, side) for name, side in sides.items()})


def _best_of_two(bench, work, **sides):
    """Each side's best rate and least CPU, of one and two workers or threads. A side takes their number."""
    ways = {f"{name} × {count}": side(count) for name, side in sides.items() for count in (1, 2)}
    found = rates(bench, work, **ways)
    both = {name: [found[f"{name} × {count}"] for count in (1, 2)] for name in sides}
    return {name: (max(rate for rate, _ in two), min(cpu for _, cpu in two)) for name, two in both.items()}


def _with_each_client():
    return {name: lambda count, c=client: partial(ours, client=c, workers=count) for name, client in CLIENTS.items()}


def _beside_streams(bench):
    def streams(threads):
        return partial(theirs, partial(start_streams, threads=threads))

    with backlog(bench, int(EVENTS * bench.scale)) as work:
        found = _best_of_two(bench, work, **_with_each_client(), streams=streams)
    their_rate, their_cpu = found["streams"]
    for client in CLIENTS:
        rate, cpu = found[client]
        yield compared(f"Backlog, {client}", "events/s", rate, their_rate, "Kafka Streams", 2)
        yield compared("The same, CPU", "µs an event", cpu, their_cpu, "Kafka Streams", 2, lower_is_better=True)
    yield "Redis storing the ids, and nothing else", f"{_ids_alone(bench, work):.1f} µs an event"


def _ids_alone(bench, work, batch=25_000):
    """The least that exact counting can cost: one HSETNX for each id, into as many hashes as it ends up with."""
    client, before = bench.redis.client(), bench.redis_cpu_seconds()
    for _ in range(0, work.views + work.clicks, batch):
        client.eval(STORE_IDS, 0, os.urandom(27 * batch), work.views // 40 + 1)
    seconds = bench.redis_cpu_seconds() - before
    client.flushall()
    return seconds / work.events * 1e6


def _beside_python(bench):
    with backlog(bench, int(FEWER_EVENTS * bench.scale)) as work:
        sides = {"ours": partial(ours, client="kafka-python"), "bare": bare_client, "quix": partial(theirs, start_quix)}
        found = rates(bench, work, **sides)
    rate, cpu = found["ours"]
    yield "Backlog, kafka-python", f"{rate:,.0f} events/s", "", "", ""
    yield compared("The same, CPU", "µs an event", cpu, found["bare"][1], "The bare client", round(1 / 1.2, 2), True)
    yield compared("The same, CPU", "µs an event", cpu, found["quix"][1], "Quix Streams", 2.5, True)


def _with_context(bench):
    def quix(processes):
        return partial(theirs, partial(start_quix, learner="vowpalwabbit"), processes=processes)

    with backlog(bench, int(FEWER_EVENTS * bench.scale), with_context=True) as work:
        found = _best_of_two(bench, work, **_with_each_client(), quix=quix)
    for client, target in zip(CLIENTS, (10, 4), strict=True):
        name = "Quix Streams + Vowpal Wabbit"
        yield compared(f"Five features, {client}", "events/s", found[client][0], found["quix"][0], name, target)


def _beside_itself(bench):
    events, many_arms = int(FEWER_EVENTS * bench.scale), [f"ad {number}" for number in range(1000)]
    variations = {
        "Five features": ({"with_context": True}, 0.7),
        "1,000 experiments": ({"experiment_count": 1000}, 0.5),
        "1,000 ads, a different `eligible` each time": ({"arms": many_arms, "eligible": 10}, 0.5),
    }
    with backlog(bench, events) as plain:
        measure_plain = _net(bench, plain, ours)

        def beside_plain(name, measure, target):
            found = bench.medians(plain=measure_plain, own=measure)
            return compared(name, "events/s", found["own"][0], found["plain"][0], "Plain backlog", target)

        for name, (options, target) in variations.items():
            with backlog(bench, events, **options) as work:
                yield beside_plain(name, _net(bench, work, ours), target)
        for name, arguments in {"export": ("e0", "-o", bench.directory / "export.csv"), "rebuild": ()}.items():
            yield beside_plain(f"`{name}`", partial(_rate_of_command, bench, plain, name, *arguments), 0.5)


def _rate_of_command(bench, work, *command):
    with bench.cluster(events_topic=work.topic, kafka_client="confluent") as cluster:
        cluster.apply(**work.experiments)
        cluster.drain()
        start_up = timed(partial(cluster.run, "report", "e0"))
        return (work.events / (timed(partial(cluster.run, *command)) - start_up),)


BENCHMARKS = {"streams": _beside_streams, "python": _beside_python, "features": _with_context, "itself": _beside_itself}
