"""Sums by key, for tables in which most combinations of keys never occur."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.facts import MICROS, Arrays, Facts
from optimizer.counts.totals import exact_measures

Keys = NDArray[np.int16]
# A timeline's first key is the period, and every table's last key is the arm.
PERIOD, ARM = 0, -1


class Measures(NamedTuple):
    impressions: Ints
    clicks: Ints
    conversions: Ints
    value: Floats
    squares: Floats  # the sum of the squared values

    @classmethod
    def of(cls, sums: Floats) -> Measures:
        """From sums of `amounts_of`, which are the first axis."""
        impressions, clicks, conversions = sums[:3].astype(np.int64)
        units, micros = np.divmod(sums[4], MICROS)
        return cls(impressions, clicks, conversions, (sums[3] + units) + micros / MICROS, sums[5])


def amounts_of(facts: Facts) -> Floats:
    """All but the squares are whole numbers, which floats add exactly up to 9e15."""
    return np.array([*exact_measures(facts), facts.squares], np.float64)


def concatenated(batches: list[Facts]) -> Facts:
    return Facts._make(map(np.concatenate, zip(*batches, strict=True))) if batches[1:] else batches[0]


class Sums(NamedTuple):
    """`keys` is (keys, rows) and `amounts` is (measures, rows). No method changes them in place."""

    keys: Keys
    amounts: Floats

    @classmethod
    def empty(cls, keys: int) -> Sums:
        return cls(np.zeros((keys, 0), np.int16), np.zeros((6, 0)))

    @property
    def size(self) -> int:
        return int(self.keys.shape[1])

    def plus(self, other: Sums) -> Sums:
        keys = np.hstack((self.keys, other.keys), dtype=np.int16)
        return Sums(keys, np.hstack((self.amounts, other.amounts))).compacted()

    def renamed(self, key: int, new: Ints) -> Sums:
        """With `new[old]` in place of each old value of one key. Rows that become alike are not yet summed."""
        keys = self.keys.copy()
        keys[key] = new[keys[key]]
        return Sums(keys, self.amounts)

    def only(self, rows: Bools) -> Sums:
        return Sums(self.keys[:, rows], self.amounts[:, rows])

    def select(self, columns: Ints, arms: int) -> Sums:
        """As `Table.select`, for a table of this many arms."""
        new = np.full(arms, -1)
        new[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        moved = self.renamed(ARM, new)
        return moved.only(moved.keys[ARM] >= 0)

    def by_arm(self, row: Ints | Keys, rows: int, arms: int) -> Floats:
        """A dense table of (measures, rows, arms), given the row in which each of these belongs."""
        places = row.astype(np.int64) * arms + self.keys[ARM]
        sums = [np.bincount(places, amount, rows * arms) for amount in self.amounts]
        return np.array(sums, np.float64).reshape(6, rows, arms)

    def compacted(self) -> Sums:
        """With one row for each distinct key, in the order of the keys."""
        if not self.size:
            return self
        group, groups = _groups(self.keys)
        member = np.empty(groups, np.int64)
        member[group] = np.arange(self.size)
        return Sums(self.keys.take(member, 1), np.array([np.bincount(group, amount) for amount in self.amounts]))


def _groups(keys: Keys) -> tuple[Ints, int]:
    """The rank of each row among the distinct rows, and their number."""
    code, span = np.zeros(keys.shape[1], np.int64), 1
    for key, width in zip(keys, (keys.max(1) + 1).tolist(), strict=True):
        if span * width > 2**62:
            code, span = _ranks(code, span)
        if width > 1:
            code, span = code * width + key, span * width
    return _ranks(code, span)


def _ranks(code: Ints, span: int) -> tuple[Ints, int]:
    # Marking the codes that occur is several times faster than sorting them, while there are not too many to mark.
    if span > 16 * len(code):
        distinct, ranks = np.unique(code, return_inverse=True)
        return ranks, len(distinct)
    occurs, rank = np.zeros(span, np.bool_), np.empty(span, np.int64)
    occurs[code] = True
    present = np.flatnonzero(occurs)
    rank[present] = np.arange(len(present))
    return rank[code], len(present)


def period_at(starts: Ints, at: Ints) -> Ints:
    return np.searchsorted(starts[1:], at, "right")


class Timeline(NamedTuple):
    """Sums by period. The periods are the buckets of the history, until there are too many rows: then some join."""

    sums: Sums
    starts: Ints
    joined: Ints  # the starts of buckets that belong to the period before them

    @classmethod
    def empty(cls, keys: int) -> Timeline:
        """`keys` counts the period and the arm too."""
        return cls(Sums.empty(keys), np.zeros(1, np.int64), np.zeros(0, np.int64))

    def plus(self, at: Ints, rows: Sums, buckets: Ints, most_rows: int) -> Timeline:
        """Add rows that have times in place of a period, and follow the history's `buckets` as they are now."""
        joins = np.isin(buckets, self.joined) & (buckets > buckets[0])
        starts = buckets[~joins]
        dated = Sums(np.vstack((period_at(starts, at), rows.keys), dtype=np.int16), rows.amounts)
        sums = self.sums.renamed(PERIOD, period_at(starts, self.starts)).plus(dated)
        while sums.size > most_rows and len(starts) > 1:
            sums, starts = sums.renamed(PERIOD, np.arange(len(starts)) // 2).compacted(), starts[::2]
        return Timeline(sums, starts, np.setdiff1d(buckets, starts, assume_unique=True))

    def merged(self, other: Timeline, buckets: Ints, most_rows: int) -> Timeline:
        both = self._replace(joined=np.union1d(self.joined, other.joined))
        keys, amounts = other.sums
        return both.plus(other.starts[keys[PERIOD]], Sums(keys[1:], amounts), buckets, most_rows)

    def renamed(self, key: int, new: Ints) -> Timeline:
        return self._replace(sums=self.sums.renamed(key, new))

    def select(self, columns: Ints, arms: int) -> Timeline:
        return self._replace(sums=self.sums.select(columns, arms))

    def to_arrays(self, prefix: str) -> Arrays:
        arrays = {**self.sums._asdict(), "starts": self.starts, "joined": self.joined}
        return {f"{prefix}.{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> Self:
        keys, amounts, starts, joined = (arrays[f"{prefix}.{name}"] for name in ("keys", "amounts", "starts", "joined"))
        return cls(Sums(keys, amounts), starts, joined)
