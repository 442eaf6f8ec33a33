"""Draining a backlog: half requests, half impressions, and a click on 5% of those."""

import json
import random
import re
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.bench import ARM_COUNT, ARMS, compared, experiments, peer
from tests.support.cluster import click, eventually, get, impression, request

EVENTS = 1_000_000


class Backlog(NamedTuple):
    topic: str
    experiments: int
    requests: int
    impressions: int
    clicks: int

    @property
    def events(self):
        return self.requests + self.impressions + self.clicks


@contextmanager
def backlog(bench, events, experiment_count=1, wire_batch=10_000, arms=ARMS, eligible=0):
    """Keyed by id, which the peer needs. Each partition ends in a request, so its answer marks the end."""
    rng, now, views, clicks = random.Random(1), int(time.time() * 1000), int(events / 2.05) + 1, 0
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1))
        producer = cluster.producer(**{"batch.num.messages": wire_batch})
        for number in range(views):
            view, name = f"{rng.getrandbits(64):016x}", f"e{rng.randrange(experiment_count)}"
            messages = [impression(view, rng.choice(arms), name, probability=0.1, group="bandit", ts=now)]
            if rng.random() < 0.05:
                messages.append(click(view, name, ts=now + 4000))
                clicks += 1
            messages.append(request(view, name, **({"eligible": rng.sample(arms, eligible)} if eligible else {})))
            for message in messages:
                producer.produce(cluster.events, msgspec.json.encode(message), view, number % 4)
            if number % 20_000 == 0:
                producer.flush()
        producer.flush()
        yield Backlog(cluster.events, experiment_count, views, views, clicks)


def _cpu_seconds(pid):
    """With that of its children."""
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()
    return (int(user) + int(system)) / 100 + sum(map(_cpu_seconds, children))


def _until_answered(bench, cluster, work, start):
    """The processes, the seconds from their start to the last decision, and the CPU seconds that they used."""
    started, processes = time.perf_counter(), start()
    while bench.length(f"{cluster.namespace}.decisions") < work.requests:
        assert all(process.popen.poll() is None for process in processes), processes[0].output
        time.sleep(0.02)
    return processes, time.perf_counter() - started, sum(_cpu_seconds(process.popen.pid) for process in processes)


def ours(bench, work, client="kafka-python", workers=1, policy=None, arms=ARMS):
    with bench.cluster(events_topic=work.topic, kafka_client=client) as cluster:
        cluster.apply(**experiments(work.experiments, policy, arms))
        processes, *cost = _until_answered(bench, cluster, work, lambda: [cluster.worker() for _ in range(workers)])

        def counted():
            metrics = get(f"{processes[0].url}/metrics")[1]
            sums = (
                re.findall(rf"^adbandit_arm_{kind}{{.*}} (\S+)$", metrics, re.M) for kind in ("impressions", "clicks")
            )
            assert [sum(map(float, values)) for values in sums] == [work.impressions, work.clicks]
            return True

        eventually(counted)
    return cost


def start_quix(cluster, events, **producer_config):
    arguments = cluster.kafka_address, events, cluster.namespace, cluster.directory / cluster.namespace, ARM_COUNT
    return cluster.start(*arguments, json.dumps(producer_config), program=peer("quix_river.py"))


def quix(bench, work):
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1))
        (process,), *cost = _until_answered(bench, cluster, work, lambda: [start_quix(cluster, work.topic)])
        process.stop()
        assert json.loads(process.output.splitlines()[-1]) == {"impressions": work.impressions, "clicks": work.clicks}
    return cost


def rates(bench, work, **sides):
    """Events a second and CPU µs an event, net of what each side takes to start and answer one request."""

    def net(side):
        seconds, cpu = (whole - start for start, whole in zip(side(bench, tiny), side(bench, work), strict=True))
        return work.events / seconds, cpu / work.events * 1e6

    with backlog(bench, 0, arms=ARMS[:1]) as tiny:
        return bench.medians(**{name: partial(net, side) for name, side in sides.items()})


def run(bench):
    events, name = int(EVENTS * bench.scale), "Quix Streams + River"
    with backlog(bench, events) as work:
        found = rates(
            bench,
            work,
            python=ours,
            confluent=partial(ours, client="confluent"),
            two=partial(ours, workers=2),
            quix=quix,
        )
    yield compared("Backlog, kafka-python", "events/s", found["python"][0], found["quix"][0], name, 3)
    yield compared("Backlog, confluent-kafka", "events/s", found["confluent"][0], found["quix"][0], name, 10)
    yield compared("Two workers", "events/s", found["two"][0], found["python"][0], "One worker")
    yield compared("Two workers, CPU", "µs an event", found["two"][1], found["python"][1], "One worker", None, True)
    with backlog(bench, events, wire_batch=10) as work:
        found = rates(bench, work, python=ours, quix=quix)
    yield compared("Backlog in wire batches of 10", "events/s", found["python"][0], found["quix"][0], name, 2)
    with backlog(bench, events, experiment_count=1000) as work:
        found = rates(bench, work, python=ours, quix=quix)
    yield compared("Backlog over 1,000 experiments", "events/s", found["python"][0], found["quix"][0], name, 2)
