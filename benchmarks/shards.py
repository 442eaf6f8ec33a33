"""How the work of one experiment divides over a cluster's primaries, and how much its readers read."""

import time
from functools import partial

from benchmarks.backlog import backlog
from benchmarks.bench import ARMS, compared, experiments
from optimizer.counts.replica import Replica
from tests.support.cluster import click, impression
from tests.support.servers import Redis, RedisCluster
from tests.support.stored import services_of

EVENTS = 1_000_000
READ_SECONDS = 5


def _cpu(node):
    used = node.client().info("cpu")
    return used["used_cpu_user"] + used["used_cpu_sys"]


def _busiest(bench, work, primaries):
    """The CPU µs of the busiest primary, for each event."""
    with Redis() if primaries == 1 else RedisCluster(primaries) as servers:
        nodes = [servers] if primaries == 1 else servers.primaries()
        with bench.cluster(events_topic=work.topic, kafka_client="confluent", redis=servers.url) as cluster:
            cluster.apply(**work.experiments)
            before = list(map(_cpu, nodes))
            cluster.drain()
            used = max(after - start for start, after in zip(before, map(_cpu, nodes), strict=True))
            assert cluster.report("e0")["impressions"] == work.views
    return (used / work.events * 1e6,)


def _bytes_read(bench, readers, per_second):
    """What each of several replicas reads a second, at a server's pace, while a worker counts this traffic."""
    with bench.cluster() as cluster, services_of(cluster) as services:
        cluster.apply(**experiments(1))
        cluster.worker("--kafka-client", "confluent").ready()
        experiment, replicas = services.fresh_catalog().require("e0"), [Replica(services.store) for _ in range(readers)]
        read, started, step = 0, time.monotonic(), per_second // 4
        for tick in range(4 * READ_SECONDS):
            views = range(tick * step, (tick + 1) * step)
            cluster.send([*(impression(n, ARMS[n % 10], "e0") for n in views), *(click(n, "e0") for n in views[::21])])
            time.sleep(max(started + (tick + 1) / 4 - time.monotonic(), 0))
            for replica in replicas:
                tails = services.store.read(replica.bookmarks([experiment])) or {}
                replica.absorb(tails)
                read += sum(
                    len(tail.frames) + len(tail.snapshot or b"") for some in tails.values() for tail in some if tail
                )
    return (read / readers / (time.monotonic() - started) / 1000,)


def run(bench):
    with backlog(bench, int(EVENTS * bench.scale)) as work:
        found = bench.medians(**{str(count): partial(_busiest, bench, work, count) for count in (1, 3, 6)})
    for count in (3, 6):
        name = f"The busiest of {count} primaries"
        yield compared(name, "µs an event", found[str(count)][0], found["1"][0], "One Redis", count / 1.25, True)
    for readers, per_second in ((1, 2000), (8, 2000), (1, 20_000), (1, 80_000)):
        (rate,) = bench.medians(own=partial(_bytes_read, bench, readers, per_second))["own"]
        yield f"Each of {readers} readers, at {per_second:,} impressions/s", f"{rate:,.0f} KB/s"
