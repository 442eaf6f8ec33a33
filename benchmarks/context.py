"""Regret where visitors differ. `make bench` compares `auto` with its peers; as a script, this runs the other checks.

python -m benchmarks.context [idle] [weather] [speed]
"""

import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np

from adbandit.simulate.context import ContextScenario, PolicyPlayer, simulate_context
from adbandit.simulate.context_worlds import WORLDS, Weather, play, world_of
from benchmarks.bench import compared, peer
from optimizer.counts.evidence import evidence_of
from optimizer.policies import POLICIES

# Seeds below this were used in tuning.
FIRST_SEED, RUNS, IDLE_RUNS = 1000, 16, 100
# The most that `auto` may lose as a part of each peer's regret: in total, and in each world.
TARGETS = {"Vowpal Wabbit": (0.5, 0.6), "LinUCB": (0.8, None), "LinTS": (0.8, None)}
ROUGH = Weather(tide=0.5, wear=300_000, delay=10_000)


def regret(scenario, runs, policy="auto"):
    return simulate_context(scenario, POLICIES[policy], runs, FIRST_SEED).regret


def run(bench):
    runs = max(round(RUNS * bench.scale), 1)
    ours = {world: regret(ContextScenario(world), runs).mean() for world in WORLDS}
    for name, (in_total, in_each) in TARGETS.items():
        theirs = {}
        for world in WORLDS:
            command = *peer("context_peers.py"), name, world, str(FIRST_SEED), str(runs)
            theirs[world] = np.mean(json.loads(subprocess.check_output(command)))
            yield row(f"Regret in `context-{world}`", ours[world], theirs[world], name, in_each)
        yield row("Regret in all seven", sum(ours.values()), sum(theirs.values()), name, in_total)


def row(work, ours, theirs, name, most):
    return compared(work, "clicks", ours, theirs, name, most and round(1 / most, 2), lower_is_better=True)


def idle():
    """What five features cost that change nothing."""
    for ads in (2, 10, 100):
        scenario = ContextScenario("none", ads)
        declared, plain = regret(scenario, IDLE_RUNS), regret(replace(scenario, declared=()), IDLE_RUNS)
        ratio = declared.mean() / plain.mean()
        error = (declared - ratio * plain).std() / plain.mean() / IDLE_RUNS**0.5
        print(f"{ads} ads: {declared.mean():.1f} against {plain.mean():.1f}, {ratio:.2f} ± {error:.2f}", flush=True)


def weather():
    """Tide, wear and late clicks together, and then with countries that visit at different hours."""
    for world in ("base", "flip", "tail"):
        for conditions in (ROUGH, ROUGH._replace(time_zones=True)):
            scenario = ContextScenario(world, weather=conditions)
            declared, plain = regret(scenario, RUNS), regret(replace(scenario, declared=()), RUNS)
            print(f"{world}, {conditions}: {declared.mean():.0f} against {plain.mean():.0f} without", flush=True)


def speed():
    """Processor time at two million visitors, with five features and two audiences."""
    world = world_of("simpson", FIRST_SEED)._replace(rates=world_of("additive", FIRST_SEED).rates)
    player = PolicyPlayer(world, POLICIES["auto"], ContextScenario.declared)
    *_, (visitors, _, _) = play(world, player, FIRST_SEED, 2_000_000, 10_000)
    player.catch_up(now := visitors * 50)

    def refit():
        return POLICIES["auto"](evidence_of(player.counts, "click", now))

    policy, eligible, cells = refit(), np.ones((1000, 10), bool), player.cells[::30]
    print(f"A refit: {least_seconds(refit) * 1e3:.1f} ms")
    print(f"Shares for one: {least_seconds(lambda: policy.shares_for(eligible[:1], 1, cells[:1])) * 1e6:.0f} µs")
    print(f"Shares in a batch: {least_seconds(lambda: policy.shares_for(eligible, 1000, cells)) * 1e3:.2f} µs each")
    print(f"A snapshot: {len(player.counts.to_snapshot()):,} bytes")


def least_seconds(call):
    times = [time.process_time()]
    for _ in range(20):
        call()
        times.append(time.process_time())
    return np.diff(times).min()


if __name__ == "__main__":
    for check in (idle, weather, speed):
        if check.__name__ in (sys.argv[1:] or check.__name__.split()):
            check()
