"""Prints the table of docs/policies.md: `python -m benchmarks.regret [BATCH]`. It takes about a quarter of an hour."""

import sys

import numpy as np

from adbandit.simulate.built_in import TWISTS
from adbandit.simulate.comparison import Overrides, load_scenarios, policy_named
from adbandit.simulate.engine import simulate
from adbandit.simulate.markets import Market, Scenario
from producer.files import FileOptions

SEED, RUNS = 12289, 600
HALF_LIVES = (50_000, 100_000, 200_000)
DRIFTING = ("live", "fatigue", "riser", "sine", "wear", "walk")
# The click rates of the ten ads in the Ads CTR Optimisation data set.
DEMO_RATES = np.array([1703, 1295, 728, 1196, 2695, 126, 1112, 2091, 952, 489]) / 10_000
DEMO = Scenario("demo", lambda runs, rng: Market(np.tile(DEMO_RATES, (runs, 1, 1))), 10_000, 50, runs=10_000)


def regrets(scenario, policy):
    return simulate(scenario, policy_named(policy), scenario.runs, SEED).regret


def cell(regret):
    error = regret.std(ddof=1) / np.sqrt(len(regret))
    return f"{regret.mean():,.0f} ± {error:.0f} ({np.percentile(regret, 99):,.0f})"


def row(name, batch, runs=RUNS, ads=None):
    [scenario] = load_scenarios([name], Overrides(runs=runs, batch=batch, ads=ads), FileOptions())
    lives = HALF_LIVES if name in DRIFTING else HALF_LIVES[-1:]
    discounted = min((regrets(scenario, f"discounted-thompson:{life}") for life in lives), key=np.mean)
    found = regrets(scenario, "epsilon-greedy"), regrets(scenario, "thompson"), discounted, regrets(scenario, "auto")
    print(f"| `{name}`{f', {ads} ads' if ads else ''} | {' | '.join(map(cell, found))} |", flush=True)


def main(batch):
    print("| Scenario | `epsilon-greedy` | `thompson` | `discounted-thompson` | `auto` |\n|---|---|---|---|---|")
    for name in TWISTS:
        row(name, batch, runs=30 if name == "bot" else RUNS)
    row("steady", batch, runs=2000, ads=2)
    row("steady", batch, runs=60, ads=100)
    for policy in ("thompson", "auto"):
        regret = regrets(DEMO, policy)
        print(f"The demo's rates, {policy}: {cell(regret)}; {(regret > 400).sum()} of {DEMO.runs:,} runs lose over 400")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
