"""UCB with one visitor in flight on real servers, where each visitor waits for a whole round trip."""

from functools import partial

from benchmarks.bench import timed
from tests.support.textbook import write_matrix

VISITORS = 10_000


def run(bench):
    path, visitors = bench.directory / "matrix.csv", int(VISITORS * bench.scale)
    write_matrix(path, visitors, 10)

    def seconds():
        with bench.cluster() as cluster:
            cluster.apply(ads={"arms": [f"Ad {number}" for number in range(10)], "policy": "ucb"})
            cluster.worker().ready()
            return (timed(partial(cluster.run, "produce", path, "--experiment", "ads")),)

    yield f"UCB, {visitors:,} visitors one at a time", f"{bench.medians(ours=seconds)['ours'][0]:.1f} s"
