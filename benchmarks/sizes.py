"""adbandit alone, on small and large inputs, to show anything that is out of proportion."""

from functools import partial

from benchmarks.bench import experiments, timed
from benchmarks.produce import write_log
from tests.support.cluster import get

YEAR_S = 365 * 86_400


def _arms(count):
    return [f"ad {number}" for number in range(count)]


def _readers(bench, arms, rows, seconds):
    """The time of each way to read one experiment's counts."""
    path = bench.directory / "sizes.csv"
    write_log(path, rows, _arms(arms), seconds)
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1, arms=_arms(arms)))
        cluster.run("produce", path, "--experiment", "e0", "--kafka-client", "confluent")
        cluster.drain("--kafka-client", "confluent")
        url = cluster.server().ready().url

        def fetch(path):
            assert get(url + path)[0] == 200

        calls = {
            "`report`": partial(cluster.run, "report", "e0"),
            "`report --by day`": partial(cluster.run, "report", "e0", "--by", "day", "--csv"),
            "`doctor`": partial(cluster.run, "doctor"),
            "`pause`": partial(cluster.run, "pause", "e0", "ad 0"),
            "JSON report": partial(fetch, "/v1/experiments/e0"),
            "scrape": partial(fetch, "/metrics"),
            "live page": partial(fetch, "/report?experiment=e0"),
            "`evaluate`": partial(cluster.run, "evaluate", path),
            "`export`": partial(cluster.run, "export", "e0", "--output", bench.directory / "export.csv"),
            "`rebuild`": partial(cluster.run, "rebuild"),
        }
        found = bench.medians(**{name: lambda call=call: (timed(call),) for name, call in calls.items()})
    return ", ".join(f"{name} {seconds:.2f} s" for name, (seconds,) in found.items())


def run(bench):
    for arms, rows, seconds in ((2, 100, 60), (10, 100_000, YEAR_S), (1000, 1_000_000, YEAR_S)):
        rows = max(int(rows * bench.scale), 100)
        span = "a year" if seconds == YEAR_S else "a minute"
        yield f"{arms:,} ads, {rows:,} impressions over {span}", _readers(bench, arms, rows, seconds)
    with bench.cluster() as cluster:
        found = bench.medians(help=lambda: (timed(partial(cluster.run, "--help")),))
    yield "`--help`", f"{found['help'][0]:.2f} s"
