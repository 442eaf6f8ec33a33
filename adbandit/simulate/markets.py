"""The truth that a simulated policy has to find. Arrays have a row for each run."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from optimizer.arrays import Bools, Floats, Ints

MAX_ROUNDS = 10**9
MAX_BATCH = 100_000
MAX_BATCHES = 10**7


class Tide(NamedTuple):
    """All click rates are multiplied by `high` and by `low` in turn, for `every` visitors each."""

    low: float
    high: float
    every: int

    def mean(self, start: Floats, visitors: int) -> Floats:
        high_share = (self._high_before(start + visitors) - self._high_before(start)) / visitors
        return self.low + (self.high - self.low) * high_share

    def _high_before(self, visitor: Floats) -> Floats:
        cycles, rest = np.divmod(visitor, 2 * self.every)
        high: Floats = cycles * self.every + np.minimum(rest, self.every)
        return high


@dataclass(frozen=True)
class Market:
    """Ads with click rates that change at given visitors."""

    rates: Floats  # (runs, phases, arms); NaN where an ad isn't running
    phase_starts: tuple[int, ...] = (0,)
    tide: Tide | None = None
    tide_offsets: Floats = field(default_factory=lambda: np.zeros(0))  # (runs,), in visitors
    outage: range = range(0)  # visitors whose clicks are never reported
    values: Floats | None = None  # (runs, arms): the mean value of a click, where the reward is value
    value_spread: float = 0.0  # a value's standard deviation over its mean

    @property
    def turning_points(self) -> set[int]:
        return {*self.phase_starts, self.outage.start, self.outage.stop}

    def of_runs(self, runs: slice) -> Self:
        values = None if self.values is None else self.values[runs]
        return replace(self, rates=self.rates[runs], tide_offsets=self.tide_offsets[runs], values=values)

    def running_at(self, visitor: int) -> Bools:
        running: Bools = ~np.isnan(self._phase_at(visitor))
        return running

    def rates_at(self, visitor: int, visitors: int = 1) -> Floats:
        """Mean click rates of shape (runs, arms) from this visitor on, zero for an ad that isn't running."""
        rates: Floats = np.fmax(self._phase_at(visitor), 0)
        if self.tide is None:
            return rates
        return np.minimum(rates * self.tide.mean(visitor + self.tide_offsets, visitors)[:, None], 1)

    def respond(self, visitor: int, visitors: int, shown: Ints, rng: np.random.Generator) -> "Response":
        """Regret is expected, not drawn: the mean is the same and the noise far less."""
        rates = self.rates_at(visitor, visitors)
        worth = rates if self.values is None else rates * self.values
        clicks = rng.binomial(shown, rates * (visitor not in self.outage))
        return Response(clicks, np.vecdot(shown, worth), visitors * worth.max(-1))

    def draw_values(self, means: Floats, rng: np.random.Generator) -> Floats:
        log_variance = np.log1p(self.value_spread**2)
        return means * rng.lognormal(-log_variance / 2, np.sqrt(log_variance), means.shape)

    def _phase_at(self, visitor: int) -> Floats:
        return self.rates[:, bisect_right(self.phase_starts, visitor) - 1]


class Response(NamedTuple):
    clicks: Ints  # (runs, arms)
    earned: Floats  # (runs,)
    optimum: Floats  # (runs,)


class Restaurants(Market):
    """Every visit pays, and its happiness is normal."""

    def draw_values(self, means: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(means, self.value_spread * means)


@dataclass(frozen=True, kw_only=True)
class Recording(Market):
    """An outcome matrix, in its own order. The optimum is the best ad in hindsight."""

    outcomes: Bools  # (visitors, arms)

    def respond(self, visitor: int, visitors: int, shown: Ints, rng: np.random.Generator) -> Response:
        runs, arms = shown.shape
        outcomes = self.outcomes[visitor : visitor + visitors]
        cells = rng.permuted(np.repeat(np.arange(shown.size), shown.ravel()).reshape(runs, visitors), axis=1)
        clicked = cells[outcomes[np.arange(visitors), cells % arms]]
        clicks = np.bincount(clicked, minlength=shown.size).reshape(runs, arms)
        optimum = outcomes[:, self.rates[0, 0].argmax()].sum()
        return Response(clicks, clicks.sum(-1, dtype=np.float64), np.full(runs, float(optimum)))


@dataclass(frozen=True)
class Scenario:
    name: str
    draw_market: Callable[[int, np.random.Generator], Market]  # given the number of runs
    rounds: int
    batch: int  # visitors decided at once, on the same evidence
    visitors_per_second: float = 20.0
    click_delay_ms: float = 0.0  # the mean of an exponential
    most_rounds: int = MAX_ROUNDS
    # What to compare unless the user says otherwise.
    policies: tuple[str, ...] = ("random", "epsilon-greedy", "ucb", "thompson", "auto")
    runs: int = 100
    notes: tuple[str, ...] = ()

    def time_of(self, visitor: int) -> int:
        """Milliseconds since the first visitor."""
        return round(visitor * 1000 / self.visitors_per_second)
