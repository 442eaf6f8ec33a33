"""The loop: evidence, the policy's choice, the market's response."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from adbandit.simulate.drift import Drift
from adbandit.simulate.feedback import Feedback
from adbandit.simulate.markets import Market, Response, Scenario
from optimizer.arrays import Bools, Floats, Ints
from optimizer.errors import AdbanditError
from optimizer.policies.base import Policy
from optimizer.policies.draw import count_spread
from optimizer.serving.shares import traffic_shares

CURVE_POINTS = 200
# Runs are simulated in groups whose arrays stay in the processor's cache.
CELLS_AT_ONCE = 20_000
CELLS_AT_ONCE_WITH_HISTORY = 1000


class Step(NamedTuple):
    visitors: int  # so far
    response: Response


@dataclass(frozen=True)
class Outcome:
    regret: Floats  # (runs,)
    optimum: Floats  # (runs,)
    curve_visitors: Floats
    curve_regret: Floats  # the mean over runs, after that many visitors


def play(scenario: Scenario, market: Market, policy: type[Policy], rng: np.random.Generator) -> Iterator[Step]:
    """Serve every visitor, a batch at a time."""
    feedback = Feedback(scenario, market, policy.uses_history)
    # A generator of its own, so that the rates take the same walk under every policy.
    drift = Drift(market.rates[:, 0].shape, market.walk, market.wear, rng.spawn(1)[0])
    turns = sorted({turn for turn in market.turning_points if turn < scenario.rounds} | {scenario.rounds})
    for turn, next_turn in pairwise(turns):
        running = market.running_at(turn)
        for start in range(turn, next_turn, scenario.batch):
            visitors = min(scenario.batch, next_turn - start)
            shown = _allocate(scenario, policy(feedback.evidence()), running, visitors, rng)
            response = market.respond(start, visitors, shown, drift, rng)
            feedback.add(start, visitors, shown, response.clicks, rng)
            yield Step(start + visitors, response)


def _allocate(scenario: Scenario, policy: Policy, running: Bools, visitors: int, rng: np.random.Generator) -> Ints:
    if not scenario.holdout and not scenario.min_share:
        return policy.allocate(running, visitors, rng)
    shares = traffic_shares(policy, running, visitors, min_share=scenario.min_share, holdout=scenario.holdout)
    return count_spread(shares, visitors, rng) if policy.spreads_batch else rng.multinomial(visitors, shares)


def simulate(
    scenario: Scenario,
    policy: type[Policy],
    runs: int,
    seed: int,
    advance: Callable[[float], object] = lambda share: None,
) -> Outcome:
    """Every policy meets the same markets under the same seed. `advance` gets shares of the work, adding to 1."""
    market_rng, rng = np.random.default_rng(seed).spawn(2)
    market = scenario.draw_market(runs, market_rng)
    if scenario.min_share * market.rates.shape[-1] > 1 + 1e-9:
        raise AdbanditError(f"A floor of {scenario.min_share} for {market.rates.shape[-1]} ads adds up to over 1.")
    # A walk is drawn group by group, so every policy must then have the same groups.
    cells = CELLS_AT_ONCE_WITH_HISTORY if policy.uses_history or market.walk else CELLS_AT_ONCE
    at_once = max(cells // market.rates.shape[-1], 1)
    earned, optimum = np.zeros((2, runs))
    marks = np.linspace(0, scenario.rounds, CURVE_POINTS + 1)
    curve = np.zeros(len(marks))
    for first in range(0, runs, at_once):
        group = slice(first, first + at_once)
        points, group_earned, group_optimum = {0: 0.0}, earned[group], optimum[group]
        last = 0
        for visitors, response in play(scenario, market.of_runs(group), policy, rng):
            group_earned += response.earned
            group_optimum += response.optimum
            if (visitors - last) * CURVE_POINTS >= scenario.rounds or visitors == scenario.rounds:
                points[visitors] = float((group_optimum - group_earned).sum())
                advance((visitors - last) / scenario.rounds * len(group_earned) / runs)
                last = visitors
        curve += np.interp(marks, list(points), list(points.values()))
    return Outcome(optimum - earned, optimum, marks, curve / runs)
