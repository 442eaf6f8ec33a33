"""The truth that a simulated policy has to find. Arrays have a row for each run."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from adbandit.simulate.drift import Drift, Tide
from adbandit.simulate.users import Clicks, Users
from optimizer.arrays import Bools, Floats, Ints

MAX_ROUNDS = 10**9
MAX_BATCH = 100_000
MAX_BATCHES = 10**7


class Windfall(NamedTuple):
    """One order of this value, for the worst ad. It is luck, so it is no part of what any policy earns."""

    at: int
    value: float


class Response(NamedTuple):
    clicks: Clicks
    earned: Floats  # (runs,)
    optimum: Floats  # (runs,)


@dataclass(frozen=True)
class Market:
    """Ads with click rates that change at given visitors, and may drift between them."""

    rates: Floats  # (runs, phases, arms); NaN where an ad isn't running
    phase_starts: tuple[int, ...] = (0,)
    tide: Tide | None = None
    tide_offsets: Floats = field(default_factory=lambda: np.zeros(0))  # (runs,), in visitors
    walk: float = 0.0  # see `Drift`
    wear: float = 0.0
    outage: range = range(0)  # visitors whose clicks are never reported
    users: Users = field(default_factory=Users)
    values: Floats | None = None  # (runs, arms): the mean value of a click, where the reward is value
    value_spread: float = 0.0  # a value's standard deviation over its mean
    windfall: Windfall | None = None

    @property
    def turning_points(self) -> set[int]:
        return {*self.phase_starts, self.outage.start, self.outage.stop, self.windfall.at if self.windfall else 0}

    def of_runs(self, runs: slice) -> Self:
        values = None if self.values is None else self.values[runs]
        return replace(self, rates=self.rates[runs], tide_offsets=self.tide_offsets[runs], values=values)

    def running_at(self, visitor: int) -> Bools:
        running: Bools = ~np.isnan(self.phase_at(visitor))
        return running

    def phase_at(self, visitor: int) -> Floats:
        return self.rates[:, bisect_right(self.phase_starts, visitor) - 1]

    def respond(self, visitor: int, visitors: int, shown: Ints, drift: Drift, rng: np.random.Generator) -> Response:
        """Regret is expected, not drawn: the mean is the same and the noise far less."""
        rates = np.fmax(self.phase_at(visitor), 0)
        if self.tide:
            rates *= self.tide.mean(visitor + self.tide_offsets, visitors)[:, None]
        values = 1 if self.values is None else self.values
        rates, ideal_worth = np.minimum(rates * drift.served, 1), np.minimum(rates * drift.ideal, 1) * values
        drift.advance(shown, ideal_worth, visitors)
        clicks = self.users.click(shown, rates * (visitor not in self.outage), rng)
        return Response(clicks, np.vecdot(shown, rates * values), visitors * ideal_worth.max(-1))

    def draw_values(self, means: Floats, rng: np.random.Generator) -> Floats:
        return means * lognormal(self.value_spread, len(means), rng)


def lognormal(spread: float, count: int, rng: np.random.Generator) -> Floats:
    """With a mean of 1 and a standard deviation of `spread`."""
    log_variance = np.log1p(spread**2)
    return rng.lognormal(-log_variance / 2, np.sqrt(log_variance), count)


class Restaurants(Market):
    """Every visit pays, and its happiness is normal."""

    def draw_values(self, means: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(means, self.value_spread * means)


@dataclass(frozen=True, kw_only=True)
class Recording(Market):
    """An outcome matrix, in its own order. The optimum is the best ad in hindsight."""

    outcomes: Bools  # (visitors, arms)

    def respond(self, visitor: int, visitors: int, shown: Ints, drift: Drift, rng: np.random.Generator) -> Response:
        runs, arms = shown.shape
        outcomes = self.outcomes[visitor : visitor + visitors]
        cells = rng.permuted(np.repeat(np.arange(shown.size), shown.ravel()).reshape(runs, visitors), axis=1)
        clicked = cells[outcomes[np.arange(visitors), cells % arms]]
        clicks = np.bincount(clicked, minlength=shown.size).reshape(runs, arms)
        optimum = outcomes[:, self.rates[0, 0].argmax()].sum()
        return Response(Clicks(clicks), clicks.sum(-1, dtype=np.float64), np.full(runs, float(optimum)))


@dataclass(frozen=True)
class Scenario:
    name: str
    draw_market: Callable[[int, np.random.Generator], Market]  # given the number of runs
    rounds: int
    batch: int  # visitors decided at once, on the same evidence
    visitors_per_second: float = 20.0
    click_delay_ms: float = 0.0  # the mean
    delay_spread: float | None = None  # a lognormal delay's standard deviation over its mean; otherwise exponential
    converts: bool = False  # the rates are of conversions, and the reward is those or their value
    holdout: float = 0.0
    min_share: float = 0.0
    most_rounds: int = MAX_ROUNDS
    # What to compare unless the user says otherwise.
    policies: tuple[str, ...] = ("random", "epsilon-greedy", "ucb", "thompson", "auto")
    runs: int = 100
    notes: tuple[str, ...] = ()

    def time_of(self, visitor: int) -> int:
        """Milliseconds since the first visitor."""
        return round(visitor * 1000 / self.visitors_per_second)
