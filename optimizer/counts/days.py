"""Each ad's exact totals for each day, kept for good."""

from datetime import date, datetime
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np

from optimizer.arrays import Ints
from optimizer.counts.facts import Arrays, Facts
from optimizer.counts.totals import EXACT_MEASURES, exact_measures, value_of

# Every time zone's midnight falls on a multiple of this.
QUARTER_HOUR_MS = 900_000
ARM_BITS = 32


class DayRow(NamedTuple):
    day: date
    arm: int  # a column of the counts
    impressions: int
    clicks: int
    conversions: int
    value: float


class Days:
    """Only the pairs of day and ad that had traffic. A click or conversion counts on its impression's day."""

    def __init__(self, keys: Ints | None = None, sums: Ints | None = None) -> None:
        self._keys = np.zeros(0, np.int64) if keys is None else keys
        self._sums = np.zeros((EXACT_MEASURES, 0), np.int64) if sums is None else sums

    def rows(self) -> list[DayRow]:
        """Oldest first."""
        used = self._sums.any(0)
        days, arms = np.divmod(self._keys[used], 2**ARM_BITS)
        sums = self._sums[:, used]
        columns = map(date.fromordinal, days.tolist()), arms.tolist(), *sums[:3].tolist(), value_of(sums).tolist()
        return list(map(DayRow._make, zip(*columns, strict=True)))

    def add(self, facts: Facts, zone: ZoneInfo) -> None:
        quarters, which = np.unique(facts.shown_at // QUARTER_HOUR_MS, return_inverse=True)
        seconds = (quarters * (QUARTER_HOUR_MS // 1000)).tolist()
        days = np.array([datetime.fromtimestamp(second, zone).toordinal() for second in seconds], np.int64)
        self._add(days[which] << ARM_BITS | facts.arm, np.array(exact_measures(facts)))

    def merge(self, other: Self) -> None:
        self._add(other._keys, other._sums)

    def select(self, columns: Ints) -> Self:
        """`columns` must keep every arm."""
        moved = np.zeros(columns.max(initial=0) + 1, np.int64)
        moved[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        days, arms = np.divmod(self._keys, 2**ARM_BITS)
        keys = days << ARM_BITS | moved[arms]
        order = keys.argsort()
        return type(self)(keys[order], self._sums[:, order])

    def to_arrays(self) -> Arrays:
        return {"keys": self._keys, "sums": self._sums}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["keys"], arrays["sums"].copy())

    def _add(self, keys: Ints, amounts: Ints) -> None:
        places = self._keys.searchsorted(keys)
        known = self._keys.take(places, mode="clip") == keys if len(self._keys) else np.zeros(len(keys), np.bool_)
        if not known.all():
            new = np.unique(keys[~known])
            gaps = self._keys.searchsorted(new)
            self._keys, self._sums = np.insert(self._keys, gaps, new), np.insert(self._sums, gaps, 0, axis=1)
            places = self._keys.searchsorted(keys)
        for sums, column in zip(self._sums, amounts, strict=True):
            np.add.at(sums, places, column)
