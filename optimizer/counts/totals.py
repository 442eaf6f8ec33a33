"""Each ad's exact totals."""

from typing import Self

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.facts import MICROS, Arrays, Facts, with_columns

EXACT_MEASURES = 5


def exact_measures(facts: Facts) -> tuple[Ints, ...]:
    """Value is split into whole units and millionths, so that its sums are exact and never overflow."""
    return facts.impressions, facts.clicks, facts.conversions, *np.divmod(facts.micros, MICROS)


def value_of(sums: Ints) -> Floats:
    """From sums of `exact_measures`, which are the first axis."""
    units, micros = np.divmod(sums[4], MICROS)
    value: Floats = (sums[3] + units) + micros / MICROS
    return value


class Totals:
    def __init__(self, sums: Ints | None = None, squares: Floats | None = None) -> None:
        self.sums = np.zeros((EXACT_MEASURES, 0), np.int64) if sums is None else sums
        self.squares = np.zeros(0) if squares is None else squares

    @property
    def impressions(self) -> Ints:
        return self.sums[0, :]

    @property
    def clicks(self) -> Ints:
        return self.sums[1, :]

    @property
    def conversions(self) -> Ints:
        return self.sums[2, :]

    @property
    def value(self) -> Floats:
        return value_of(self.sums)

    def add(self, facts: Facts) -> None:
        for sums, amounts in zip(self.sums, exact_measures(facts), strict=True):
            np.add.at(sums, facts.arm, amounts)
        np.add.at(self.squares, facts.arm, facts.squares)

    def merge(self, other: Self) -> None:
        self.sums += other.sums
        self.squares += other.squares

    def select(self, columns: Ints) -> Self:
        return type(self)(with_columns(self.sums, columns), with_columns(self.squares, columns))

    def to_arrays(self) -> Arrays:
        return {"sums": self.sums, "squares": self.squares}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["sums"].copy(), arrays["squares"].copy())
