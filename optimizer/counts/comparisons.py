"""Counts by period and kind of visitor together, from which a report compares like with like.

They are not exact totals: to stay small, the table joins periods and pools rare feature values.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Floats, Ints
from optimizer.counts.facts import Arrays, Facts
from optimizer.counts.periods import FEW_IMPRESSIONS, plan_periods, runs_of, turns
from optimizer.limits import MAX_FEATURES

Keys = NDArray[np.uint32]

PERIOD, ARM, SLOT, AUDIENCE, FIRST_FEATURE = range(5)
MOST_ROWS, MOST_PERIODS, MOST_VALUES = 32_000, 80, 64
# Stands for all the rare values of a feature.
OTHER = 1
# Facts wait until there are this many, or until someone reads. A batch takes the memory of about 32.
FACTS_TO_FOLD, FACTS_IN_A_BATCH = 32_768, 32
# Ads share this many columns while periods are planned, which is enough to see that shares changed.
PLANNING_COLUMNS = 16
# Above the slot, its key tells turns apart: times with different ads, which had to be joined into one period.
TURN_SHIFT = 8
_MIXERS = np.random.default_rng(0).integers(2**64, size=FIRST_FEATURE + MAX_FEATURES, dtype=np.uint64) | 1


def alike(keys: Keys) -> tuple[Ints, Ints]:
    """For keys of shape (keys, rows): a number for each row that equal rows share, and a row that has each number."""
    distinct, number = np.unique(_digest(keys), return_inverse=True)
    example = np.empty(len(distinct), np.int64)
    example[number] = np.arange(len(number))
    return number, example


def _digest(keys: Keys) -> NDArray[np.uint64]:
    digest = np.zeros(keys.shape[1], np.uint64)
    for key, mixer in zip(keys, _MIXERS, strict=False):
        if key.any():
            digest += key * mixer
    return digest


def _distinct(codes: NDArray[np.unsignedinteger]) -> int:
    """How many there are besides 0 and OTHER. Sorting is several times faster than `np.unique`."""
    ordered = np.sort(np.maximum(codes, OTHER))
    return int(np.count_nonzero(ordered[1:] != ordered[:-1]) + (ordered[:1] > OTHER).sum())


class Comparisons:
    """A row for each period, ad, slot, audience and context that had traffic. Repeats of a sticky ad are left out.

    `keys` is (keys, rows), and `sums` holds each row's impressions, clicks, conversions, value and squared values.
    Period p covers `starts[p] <= ts < ends[p]`. Read them only from what `folded` returns.
    """

    WIDTH = FIRST_FEATURE + MAX_FEATURES
    HAS_TURNS = True

    def __init__(self) -> None:
        self.starts: Ints = np.zeros(0, np.int64)
        self.ends: Ints = np.zeros(0, np.int64)
        self.keys: Keys = np.zeros((self.WIDTH, 0), np.uint32)
        self.sums: Floats = np.zeros((5, 0))
        # For each feature that has had too many values: its key, and those that are still told apart.
        self._kept: dict[int, Keys] = {}
        self._waiting: list[Facts] = []
        self._waiting_size = 0

    def add(self, facts: Facts) -> None:
        self._waiting.append(facts)
        self._waiting_size += len(facts.arm) + FACTS_IN_A_BATCH
        if self._waiting_size > FACTS_TO_FOLD:
            self.folded()

    def folded(self) -> Self:
        if waiting := self._waiting:
            self._waiting, self._waiting_size = [], 0
            batches, keyed = zip(*map(self._keyed, waiting), strict=True)
            keys = np.hstack(keyed)
            sums = np.hstack([[f.impressions, f.clicks, f.conversions, f.value, f.squares] for f in batches])
            times, keys[PERIOD] = np.unique(np.concatenate([f.shown_at for f in batches]), return_inverse=True)
            self._absorb(times, times + 1, keys, sums)
        return self

    def merge(self, other: Self) -> None:
        other = other.folded()
        if not len(self.folded().starts):
            self.starts, self.ends = other.starts, other.ends
        self._kept = other._kept | self._kept
        self._absorb(other.starts, other.ends, other.keys, other.sums)

    def select(self, columns: Ints) -> Self:
        """`columns` must keep every arm."""
        moved = np.zeros(columns.max(initial=0) + 1, np.uint32)
        moved[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        table = self.from_arrays(self.to_arrays())
        table.keys = table.keys.copy()
        table.keys[ARM] = moved[table.keys[ARM]]
        return table

    def to_arrays(self) -> Arrays:
        self.folded()
        kept = {str(key): values for key, values in self._kept.items()}
        return {"starts": self.starts, "ends": self.ends, "keys": self.keys, "sums": self.sums, **kept}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        table = cls()
        table.starts, table.ends, table.keys, table.sums = (arrays[name] for name in ("starts", "ends", "keys", "sums"))
        table._kept = {int(name): values for name, values in arrays.items() if name.isdecimal()}
        return table

    def _keyed(self, facts: Facts) -> tuple[Facts, Keys]:
        """The facts that belong here, and all of their keys but the period."""
        facts = facts.only(facts.cell["repeat"] == 0) if facts.cell["repeat"].any() else facts
        keys, audience = np.empty((self.WIDTH, len(facts.arm)), np.uint32), facts.cell["audience"]
        keys[ARM], keys[SLOT], keys[FIRST_FEATURE:] = facts.arm, facts.cell["slot"], facts.cell["context"].T
        keys[AUDIENCE] = (audience ^ audience >> 32) * _MIXERS[0] >> 32
        return facts, keys

    def _absorb(self, starts: Ints, ends: Ints, keys: Keys, sums: Floats) -> None:
        """Add rows that have periods of their own. Each joins the one of ours that holds its middle, if any does."""
        if not len(starts):
            return
        # A table that is filling up has room for few more periods, and trying all would mean halving them again.
        most_periods = MOST_PERIODS if self.keys.shape[1] < MOST_ROWS / 3 else min(len(self.starts) + 2, MOST_PERIODS)
        middles = (starts + ends - 1) // 2
        outside = self.starts.searchsorted(middles, "right") == self.ends.searchsorted(middles, "right")
        opened, ours = middles[outside], self.starts
        self.starts, self.ends = np.sort(np.append(ours, opened)), np.sort(np.append(self.ends, opened + 1))
        period = self.starts.searchsorted(middles, "right") - 1
        periods = np.append(self.starts.searchsorted(ours)[self.keys[PERIOD]], period[keys[PERIOD]])
        self.keys, self.sums = np.hstack((self.keys, keys)), np.hstack((self.sums, sums))
        self.keys[PERIOD] = periods
        for key in range(FIRST_FEATURE, self.WIDTH):
            self._pool_values(key, MOST_VALUES)
        self._join_periods(most_periods)
        while self.keys.shape[1] > MOST_ROWS and self._halve_finest():
            pass

    def _halve_finest(self) -> bool:
        """Halve a feature's values, or the periods if there are twice as many. False if neither can be."""
        values = {key: _distinct(self.keys[key]) for key in range(FIRST_FEATURE, self.WIDTH)}
        key, periods = max(values, key=values.__getitem__), len(self.starts)
        pools = 2 * values[key] >= periods
        if pools:
            self._pool_values(key, values[key] // 2)
        self._join_periods(periods if pools else max(periods // 2, 1))
        return pools or periods > 1

    def _pool_values(self, key: int, most: int) -> None:
        codes = self.keys[key]
        if not codes.any():
            return
        if key in self._kept:
            codes[(codes > OTHER) & ~np.isin(codes, self._kept[key])] = OTHER
        if _distinct(codes) > most:
            named = codes > OTHER
            values, which = np.unique(codes[named], return_inverse=True)
            self._kept[key] = values[np.argsort(-np.bincount(which, self.sums[0, named]), kind="stable")[:most]]
            self._pool_values(key, most)

    def _join_periods(self, most: int) -> None:
        """Also sums the rows that have become alike."""
        periods = len(self.starts)
        # The more ads, slots and audiences there are, the more impressions it takes for two ads to meet.
        least_size = max(FEW_IMPRESSIONS, 2 * _distinct(_digest(self.keys[ARM:FIRST_FEATURE])))
        first = plan_periods(self._by_period_and_ad(self.sums[0]), self.starts, self.ends, most, least_size)
        if self.HAS_TURNS:
            self._keep_turns_apart(first)
        self.starts, self.ends = self.starts[first], np.maximum.reduceat(self.ends, first)
        self.keys[PERIOD] = runs_of(first, periods)[self.keys[PERIOD]]
        row, example = alike(self.keys)
        self.keys, self.sums = self.keys.take(example, 1), np.array([np.bincount(row, sums) for sums in self.sums])

    def _keep_turns_apart(self, first: Ints) -> None:
        """Otherwise an ad that ran by day and one that ran by night would seem to have met the same visitors."""
        in_no_turn = self.keys[SLOT] >> TURN_SHIFT == 0
        turn = turns(self._by_period_and_ad(self.sums[0] * in_no_turn), self.starts, self.ends, first)
        self.keys[SLOT] |= (turn[self.keys[PERIOD]] * in_no_turn << TURN_SHIFT).astype(np.uint32)

    def _by_period_and_ad(self, shown: Floats) -> Floats:
        periods, columns = len(self.starts), min(int(self.keys[ARM].max()) + 1, PLANNING_COLUMNS)
        places = self.keys[PERIOD].astype(np.int64) * columns + self.keys[ARM] % columns
        table: Floats = np.bincount(places, shown, periods * columns).reshape(periods, columns).clip(0)
        return table
