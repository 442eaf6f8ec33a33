"""What happened, in the one form that every table of counts takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools, Floats, Ints
from optimizer.events.visitors import CELL

MICROS = 1_000_000
GROUPS = (None, "bandit", "holdout")
NO_LOT = -1

Arrays = Mapping[str, NDArray[Any]]


class Facts(NamedTuple):
    """Columns of equal length. A row is some impressions, or one click or conversion, or a row of totals.

    A click or conversion has its impression's arm, group, lot, time and cell, and never comes before it.
    A row may be negative where it takes back an earlier one: a copy, a refund, or restated totals.
    """

    arm: Ints  # a column of the counts
    group: Ints  # an index into GROUPS
    lot: Ints  # NO_LOT for totals
    shown_at: Ints  # epoch milliseconds
    cell: NDArray[np.void]  # of CELL
    impressions: Ints
    clicks: Ints
    conversions: Ints
    micros: Ints  # value, in millionths
    squares: Floats  # the sum of the squared values
    delay: Floats  # milliseconds from the impression to a single click or conversion, otherwise NaN

    @classmethod
    def of(cls, arm: Any, shown_at: Any = 0, **columns: Any) -> Facts:
        """Single numbers are repeated, and a column that is left out says nothing."""
        arm = np.asarray(arm, np.int64)
        given = {"lot": NO_LOT, "cell": np.zeros((), CELL), "delay": np.nan, "arm": arm, "shown_at": shown_at} | columns
        kinds: dict[str, Any] = {"cell": CELL, "squares": np.float64, "delay": np.float64}
        filled = (np.asarray(given.get(name, 0), kinds.get(name, np.int64)) for name in cls._fields)
        return cls._make(column if column.ndim else np.full(len(arm), column) for column in filled)

    @property
    def value(self) -> Floats:
        return self.micros / MICROS

    def only(self, rows: Bools | Ints) -> Facts:
        return Facts._make(column[rows] for column in self)


class Table(Protocol):
    """One way of adding facts up. `Counts` feeds each of its tables the same facts, and calls all of these."""

    def add(self, facts: Facts) -> None: ...

    def merge(self, other: Self) -> None:
        """Add another shard's table, whose arms are in the same columns. `other` must not change."""

    def select(self, columns: Ints) -> Self:
        """A copy with these arms' columns, where -1 stands for a new arm."""

    def to_arrays(self) -> Arrays:
        """For a snapshot, so this is part of the stored format."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The arrays are read-only."""


def with_columns(table: NDArray[Any], columns: Ints) -> NDArray[Any]:
    """For `Table.select`, where arms are the last axis."""
    selected = np.zeros((*table.shape[:-1], len(columns)), table.dtype)
    selected[..., columns >= 0] = table[..., columns[columns >= 0]]
    return selected
