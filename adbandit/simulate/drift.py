"""The ways in which click rates move smoothly, or all together."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints

WALK_VISITORS = 1000


class Tide(NamedTuple):
    """All click rates are multiplied by `high` and by `low` in turn, for `every` visitors each."""

    low: float
    high: float
    every: int
    smooth: bool = False  # a sine between the two

    def mean(self, start: Floats, visitors: int) -> Floats:
        high_share = (self._high_before(start + visitors) - self._high_before(start)) / visitors
        return self.low + (self.high - self.low) * high_share

    def _high_before(self, visitor: Floats) -> Floats:
        if self.smooth:
            return (visitor - self.every / np.pi * np.cos(np.pi * visitor / self.every)) / 2
        cycles, rest = np.divmod(visitor, 2 * self.every)
        high: Floats = cycles * self.every + np.minimum(rest, self.every)
        return high


class Drift:
    """Factors on each ad's rate, of shape (runs, arms), which move as visitors are served.

    `walk` is the standard deviation of a log rate's change over WALK_VISITORS. `wear` is the number of its own
    impressions that takes an ad's rate to 1/e. Wear depends on what was shown, so the ideal policy, which always
    shows the ad that is best at the moment, wears out a set of ads of its own.
    """

    def __init__(self, shape: tuple[int, ...], walk: float, wear: float, rng: np.random.Generator) -> None:
        self._walk, self._wear, self._rng = walk, wear, rng
        self.served, self.ideal = np.ones(shape), np.ones(shape)

    def advance(self, shown: Ints, ideal_worth: Floats, visitors: int) -> None:
        if self._walk:
            step = self._rng.lognormal(0, self._walk * np.sqrt(visitors / WALK_VISITORS), shown.shape)
            self.served, self.ideal = (np.minimum(factors * step, 1e9) for factors in (self.served, self.ideal))
        if self._wear:
            self.served *= np.exp(-shown / self._wear)
            self.ideal[np.arange(len(shown)), ideal_worth.argmax(-1)] *= np.exp(-visitors / self._wear)
