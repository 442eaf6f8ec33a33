"""Decisions that still await their impression."""

from typing import Self

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.facts import Arrays, with_columns

# A decision stops counting as pending after one to two of these.
LAPSE_MS = 30_000


class Pending:
    """`_counts` has a row for the period before `_period`, and one for that period."""

    def __init__(self, counts: Ints | None = None, period: int = 0) -> None:
        self._counts = np.zeros((2, 0), np.int64) if counts is None else counts
        self._period = period

    def __bool__(self) -> bool:
        return bool(self._counts.any())

    def at(self, now_ms: int) -> Floats:
        pending: Floats = self._counts[max(now_ms // LAPSE_MS - self._period, 0) :].sum(0, dtype=np.float64)
        return pending

    def decided(self, arms: Ints, times: Ints, counts: Ints) -> None:
        periods = times // LAPSE_MS
        if (ahead := int(periods.max(initial=0)) - self._period) > 0:
            self._counts[0], self._counts[1] = self._counts[1] * (ahead == 1), 0
            self._period += ahead
        recent = periods >= self._period - 1
        np.add.at(self._counts, (periods[recent] - self._period + 1, arms[recent]), counts[recent])

    def shown(self, arms: Ints, counts: Ints) -> None:
        """Each impression answers the oldest pending decision for its ad."""
        answered = np.maximum(np.bincount(arms, counts, self._counts.shape[1]), 0).astype(np.int64)
        left = np.maximum(self._counts.cumsum(0) - answered, 0)
        self._counts = np.array([left[0], left[1] - left[0]])

    def merge(self, other: Self) -> None:
        for period, counts in enumerate(other._counts, other._period - 1):
            self.decided(np.arange(len(counts)), np.full(len(counts), period * LAPSE_MS), counts)

    def select(self, columns: Ints) -> Self:
        return type(self)(with_columns(self._counts, columns), self._period)

    def to_arrays(self) -> Arrays:
        return {"counts": self._counts, "period": np.array(self._period)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["counts"].copy(), int(arrays["period"]))
