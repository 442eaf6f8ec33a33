"""The loop: evidence, the policy's choice, the market's response."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from adbandit.simulate.feedback import Feedback
from adbandit.simulate.markets import Market, Response, Scenario
from optimizer.arrays import Floats
from optimizer.policies.base import Policy

CURVE_POINTS = 200
# Runs are simulated in groups whose arrays stay in the processor's cache.
CELLS_AT_ONCE = 20_000
CELLS_AT_ONCE_WITH_HISTORY = 600


class Step(NamedTuple):
    visitors: int  # so far
    response: Response
    feedback: Feedback


@dataclass(frozen=True)
class Outcome:
    regret: Floats  # (runs,)
    optimum: Floats  # (runs,)
    curve_visitors: Floats
    curve_regret: Floats  # the mean over runs, after that many visitors


def play(
    scenario: Scenario, market: Market, policy: type[Policy], rng: np.random.Generator, with_history: bool = False
) -> Iterator[Step]:
    """Serve every visitor, a batch at a time."""
    feedback = Feedback(market, scenario.click_delay_ms, with_history or policy.uses_history)
    turns = sorted({turn for turn in market.turning_points if turn < scenario.rounds} | {scenario.rounds})
    for turn, next_turn in pairwise(turns):
        running = market.running_at(turn)
        for start in range(turn, next_turn, scenario.batch):
            visitors = min(scenario.batch, next_turn - start)
            shown = policy(feedback.evidence()).allocate(running, visitors, rng)
            response = market.respond(start, visitors, shown, rng)
            feedback.add(shown, response.clicks, scenario.time_of(start + visitors), rng)
            yield Step(start + visitors, response, feedback)


def simulate(
    scenario: Scenario,
    policy: type[Policy],
    runs: int,
    seed: int,
    advance: Callable[[float], object] = lambda share: None,
) -> Outcome:
    """Every policy meets the same markets under the same seed. `advance` gets shares of the work, adding to 1."""
    # Freeing one large block stops glibc from handing each batch's arrays back to the system: a third of the time.
    np.empty(3 * 2**20)
    market_rng, rng = np.random.default_rng(seed).spawn(2)
    market = scenario.draw_market(runs, market_rng)
    cells = CELLS_AT_ONCE_WITH_HISTORY if policy.uses_history else CELLS_AT_ONCE
    at_once = max(cells // market.rates.shape[-1], 1)
    earned, optimum = np.zeros((2, runs))
    marks = np.linspace(0, scenario.rounds, CURVE_POINTS + 1)
    curve = np.zeros(len(marks))
    for first in range(0, runs, at_once):
        group = slice(first, first + at_once)
        points, group_earned, group_optimum = {0: 0.0}, earned[group], optimum[group]
        last = 0
        for visitors, response, _ in play(scenario, market.of_runs(group), policy, rng):
            group_earned += response.earned
            group_optimum += response.optimum
            if (visitors - last) * CURVE_POINTS >= scenario.rounds or visitors == scenario.rounds:
                points[visitors] = float((group_optimum - group_earned).sum())
                advance((visitors - last) / scenario.rounds * len(group_earned) / runs)
                last = visitors
        curve += np.interp(marks, list(points), list(points.values()))
    return Outcome(optimum - earned, optimum, marks, curve / runs)
