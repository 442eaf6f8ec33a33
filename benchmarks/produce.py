"""`produce` of a log, timed as whole commands."""

import random
from datetime import UTC, datetime
from functools import partial

from benchmarks.bench import ARMS, compared, experiments, peer, timed

ROWS = 500_000


def write_log(path, rows, arms=ARMS, seconds=86_400):
    """A uniform log that ends in 2026. Returns the number of clicks."""
    rng, clicks = random.Random(1), 0
    with path.open("w") as file:
        file.write("id,time,ad,click\n")
        for row in range(rows):
            time = datetime.fromtimestamp(1_767_225_600 - seconds + row * seconds // rows, UTC).isoformat()
            clicked = rng.random() < 0.05
            clicks += clicked
            file.write(f"v{rng.getrandbits(64):016x},{time},{rng.choice(arms)},{clicked:d}\n")
    return clicks


def run(bench):
    path, rows = bench.directory / "log.csv", int(ROWS * bench.scale)
    clicks = write_log(path, rows)

    def rate(send):
        with bench.cluster() as cluster:
            cluster.apply(**experiments(1))
            seconds = timed(lambda: send(cluster))
            cluster.drain("--kafka-client", "confluent")
            report = cluster.report("e0")
            assert (report["impressions"], report["clicks"]) == (rows, clicks)
        return (rows / seconds,)

    def ours(cluster):
        cluster.run("produce", path, "--experiment", "e0")

    def plain(cluster):
        assert (
            cluster.start(cluster.kafka_address, cluster.events, path, program=peer("plain_produce.py")).wait(600) == 0
        )

    found = bench.medians(ours=partial(rate, ours), plain=partial(rate, plain))
    yield compared("`produce` of a log, kafka-python", "rows/s", found["ours"][0], found["plain"][0], "A plain loop")
