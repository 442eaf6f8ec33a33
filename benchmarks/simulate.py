"""`simulate` with Thompson sampling, in batches of 100."""

import json
import math
import subprocess
import time
from functools import partial

from benchmarks.bench import compared, peer
from tests.support.cluster import ADBANDIT

RATES = [0.005, 0.007, 0.008, 0.01, 0.011, 0.013, 0.015, 0.016, 0.018, 0.02]
ROUNDS, BATCH, RUNS = 50_000, 100, 100
# River takes a second a run, and its time is in proportion to their number.
PEER_RUNS = {"mabwiser": RUNS, "river": 10}


def run(bench):
    rounds, regrets = max(int(ROUNDS * bench.scale) // BATCH, 1) * BATCH, {}
    path = bench.directory / "scenario.toml"
    path.write_text(f"rounds = {rounds}\nbatch = {BATCH}\nrates = {RATES}\n")

    def output(*command):
        return json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)

    def ours():
        """The whole command, with its start-up. The peers time only their loops."""
        started = time.perf_counter()
        (regrets["ours"],) = output(ADBANDIT, "simulate", path, "--policy", "thompson", "--runs", RUNS, "--json")[
            "results"
        ]
        return (rounds * RUNS / (time.perf_counter() - started),)

    def theirs(library):
        regrets[library] = output(*peer("simulate_thompson.py"), library, rounds, BATCH, PEER_RUNS[library], RATES)
        return (rounds * PEER_RUNS[library] / regrets[library]["seconds"],)

    found = bench.medians(ours=ours, **{library: partial(theirs, library) for library in PEER_RUNS})
    for library in PEER_RUNS:
        error = math.hypot(regrets["ours"]["regret_se"], regrets[library]["regret_se"])
        assert abs(regrets["ours"]["regret"] - regrets[library]["regret"]) < 4 * error, regrets
    best, name = max((found["mabwiser"][0], "MABWiser"), (found["river"][0], "River"))
    yield compared("`simulate`, Thompson", "visitors/s", found["ours"][0], best, name, 5)
