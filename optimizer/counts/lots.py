"""Each ad's counts, split by a hash of the user. A bot or one huge order shows as one lot out of line."""

from typing import Self

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.facts import NO_LOT, Arrays, Facts, with_columns
from optimizer.events.visitors import LOTS

IMPRESSIONS, CLICKS, CONVERSIONS, VALUE, SQUARES = range(5)


class Lots:
    """`sums` is (measures, lots, arms). Totals name no user, so they are in no lot."""

    def __init__(self, sums: Floats | None = None) -> None:
        self.sums = np.zeros((5, LOTS, 0)) if sums is None else np.ascontiguousarray(sums)

    def add(self, facts: Facts) -> None:
        in_a_lot = facts.lot != NO_LOT
        places = (facts.lot * self.sums.shape[-1] + facts.arm)[in_a_lot]
        measures = facts.impressions, facts.clicks, facts.conversions, facts.value, facts.squares
        for table, amounts in zip(self.sums, measures, strict=True):
            np.add.at(table.reshape(-1), places, amounts[in_a_lot].astype(np.float64))

    def merge(self, other: Self) -> None:
        self.sums += other.sums

    def select(self, columns: Ints) -> Self:
        return type(self)(with_columns(self.sums, columns))

    def to_arrays(self) -> Arrays:
        return {"sums": self.sums}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["sums"].copy())
