"""UCB with one visitor in flight on real servers, where each visitor waits for a whole round trip."""

from functools import partial

from benchmarks.bench import compared, peer, timed
from tests.support.textbook import write_matrix

VISITORS = 10_000


def run(bench):
    path, visitors = bench.directory / "matrix.csv", int(VISITORS * bench.scale)
    write_matrix(path, visitors, 10)

    def seconds(start):
        with bench.cluster() as cluster:
            cluster.apply(ads={"arms": [f"Ad {number}" for number in range(10)], "policy": "ucb"})
            start(cluster)
            return (timed(partial(cluster.run, "produce", path, "--experiment", "ads")),)

    def start_echo(cluster):
        topics = cluster.events, f"{cluster.namespace}.decisions"
        cluster.start(cluster.kafka_address, *topics, program=peer("bare_echo.py"))

    found = bench.medians(
        ours=partial(seconds, lambda cluster: cluster.worker().ready()), echo=partial(seconds, start_echo)
    )
    work = f"UCB, {visitors:,} visitors one at a time"
    yield compared(work, "s", found["ours"][0], found["echo"][0], "The bare client", lower_is_better=True)
