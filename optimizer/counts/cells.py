"""Each ad's counts for each kind of visitor: by audience, slot and features."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Ints
from optimizer.counts.facts import Arrays, Facts
from optimizer.events.visitors import ValueNames


class Cells:
    def __init__(self) -> None:
        self.audiences: NDArray[np.uint64] = np.zeros(0, np.uint64)

    def name_values(self, names: ValueNames) -> None:
        """Called before the facts that hold these codes are added."""

    def add(self, facts: Facts) -> None:
        self.audiences = np.union1d(self.audiences, facts.cell["audience"])

    def merge(self, other: Self) -> None:
        self.audiences = np.union1d(self.audiences, other.audiences)

    def select(self, columns: Ints) -> Self:
        return self.from_arrays(self.to_arrays())

    def to_arrays(self) -> Arrays:
        return {"audiences": self.audiences}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        cells = cls()
        cells.audiences = arrays["audiences"]
        return cells
