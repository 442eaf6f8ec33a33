"""Fits the constants of `auto`: `python -m benchmarks.fit_auto [STEPS] [SEED]`. A step takes about a second.

Each step draws a random scenario and runs it with all constants nudged at random one way, and then the other way
(Spall's simultaneous perturbation). The loss is the root mean square of regret, so that bad runs weigh more.
It starts from the constants in use, and prints the new ones with the evidence for each move. Locking on to a wrong
ad is too rare to show in its runs, so it would trade `safety_bar` away. Check them with `benchmarks.regret`.
"""

import sys
from dataclasses import replace

import numpy as np

from adbandit.simulate.built_in import with_tide
from adbandit.simulate.drift import Tide
from adbandit.simulate.engine import simulate
from adbandit.simulate.markets import Market, Scenario
from optimizer.policies.auto import Auto
from optimizer.policies.auto.tuning import FITTED, Tuning

RUNS, BATCHES, LEARNING_RATE = 32, 100, 0.05
# In logarithms. Prior odds matter only by their order of magnitude, so they are nudged further.
NUDGES = np.array(
    [0.7 if name.endswith(("odds", "steps", "ahead", "wary_clicks")) else 0.15 for name in Tuning._fields]
)


def random_scenario(rng):
    def between(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    def sometimes(chance, amount):
        return amount * (rng.random() < chance)

    ads, rate, spread = round(between(2, 20) + sometimes(0.1, 60)), between(0.002, 0.15), between(0.15, 0.7)
    rounds = int(between(1500, 20_000) / rate)
    falls, rises, newcomers = rng.random(3) < (0.3, 0.12, 0.25)
    depth, every = sometimes(0.45, rng.uniform(0.1, 0.6)), int(rounds / between(3, 30))
    tide = Tide(1 - depth, 1 + depth, every, smooth=rng.random() < 0.6)
    walk, wear = sometimes(0.2, between(0.15, 0.8) * np.sqrt(1000 / rounds)), sometimes(0.12, rounds * between(0.2, 3))
    starts = (0, *sorted(int(rounds * part) for part in rng.uniform(0.15, 0.75, 2)))
    factor, worth_spread = between(1.4, 3), sometimes(0.15, between(0.5, 7))

    def draw(runs, rng):
        rates = np.repeat(rate * rng.gamma(spread**-2, spread**2, (runs, 1, ads + 2)), 3, 1)
        rates[:, : 1 if newcomers else 3, ads:] = np.nan
        rates[np.arange(runs), 2, np.nanargmax(rates[:, 1], -1)] /= factor if falls else 1
        rates[np.arange(runs), 1:, rng.integers(ads, size=runs)] *= factor if rises else 1
        values = np.ones((runs, ads + 2)) if worth_spread else None
        return with_tide(
            Market(rates, starts, walk=walk, wear=wear, values=values, value_spread=worth_spread), rng, tide
        )

    scenario = Scenario("random", draw, rounds, rounds // BATCHES)
    return replace(scenario, click_delay_ms=sometimes(0.4, between(0.005, 0.15) * scenario.time_of(rounds)))


def loss(scenario, log_constants, seed):
    policy = type("Nudged", (Auto,), {"tuning": Tuning(*np.exp(log_constants))})
    outcome = simulate(scenario, policy, RUNS, seed)
    # A floor, so that a scenario in which next to nothing is lost does not weigh as much as the others.
    return np.log(np.sqrt(np.mean(outcome.regret**2)) + 0.005 * outcome.optimum.mean())


def fit(steps, seed):
    rng, constants, path, slopes = np.random.default_rng(seed), np.log(FITTED), [], []
    for _ in range(steps):
        scenario, signs, market_seed = random_scenario(rng), rng.choice([-1, 1], len(NUDGES)), rng.integers(2**32)
        up, down = (loss(scenario, constants + way * signs * NUDGES, market_seed) for way in (1, -1))
        slopes.append(np.clip((up - down) / 2, -0.3, 0.3) * signs)
        constants = constants - LEARNING_RATE * NUDGES * slopes[-1]
        path.append(constants)
    z_scores = -np.sum(slopes, 0) / np.sqrt(np.square(slopes).sum(0))
    for name, old, new, z in zip(Tuning._fields, FITTED, np.exp(np.mean(path[steps // 2 :], 0)), z_scores, strict=True):
        print(f"{name:16}{old:8.3g} -> {new:<8.3g} z = {z:+.1f}")


if __name__ == "__main__":
    fit(int(sys.argv[1]) if sys.argv[1:] else 300, int(sys.argv[2]) if sys.argv[2:] else 0)
