"""How often the report calls a winner, when asked after every batch: `python -m benchmarks.winner [RUNS]`."""

import sys

import numpy as np

from adbandit.simulate.built_in import BATCH, DELAY_MS, ROUNDS, with_tide
from adbandit.simulate.engine import play
from adbandit.simulate.markets import Market, Scenario, Tide
from optimizer.policies import POLICIES
from optimizer.stats.verdict import beats_all, leaders

TIDE = Tide(0.5, 1.5, 50_000)
CASES = {
    "2 equal ads": {"rates": [0.01, 0.01]},
    "2 equal ads, tide and delay": {"rates": [0.01, 0.01], "tide": TIDE, "delay_ms": DELAY_MS},
    "1.0% against 1.3%, holdout of 10%": {"rates": [0.01, 0.013], "holdout": 0.1},
}


def with_holdout(policy, holdout):
    class WithHoldout(policy):
        def allocate(self, eligible, batch, rng):
            even = round(batch * holdout)
            uniform = POLICIES["random"](self.evidence).allocate(eligible, even, rng)
            return uniform + super().allocate(eligible, batch - even, rng)

    return WithHoldout


def first_winners(rates, policy, runs, tide=None, delay_ms=0, holdout=0.0, rounds=ROUNDS, batch=BATCH, seed=0):
    """For each run, the first arm to be called the winner, or -1."""
    rng = np.random.default_rng(seed)
    market = Market(np.tile(rates, (runs, 1, 1)))
    market = with_tide(market, rng, tide) if tide else market
    scenario = Scenario("winner", lambda *_: market, rounds, batch, click_delay_ms=delay_ms)
    called, eligible = np.full(runs, -1), market.running_at(0)
    for step in play(scenario, market, with_holdout(POLICIES[policy], holdout), rng, with_history=True):
        evidence = step.feedback.evidence()
        best = leaders(evidence, eligible)
        called = np.where((called < 0) & beats_all(evidence, eligible, best), best, called)
    return called


if __name__ == "__main__":
    for name, case in CASES.items():
        for policy in ("thompson", "auto"):
            called = first_winners(policy=policy, runs=int(sys.argv[1]) if sys.argv[1:] else 500, seed=2027, **case)
            print(f"{name}, {policy}: first ad {(called == 0).mean():.1%}, second ad {(called == 1).mean():.1%}")
