"""The counts of the bandit and of the holdout, period by period."""

from typing import Self

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.facts import GROUPS, Arrays, Facts
from optimizer.counts.history import History

# The groups are compared within periods of this length, or longer ones once they are old.
PERIOD_MS = 600_000


class Groups:
    """`history` and `squares` have a column for each of GROUPS."""

    def __init__(self) -> None:
        self.history = History(len(GROUPS))
        self.squares: Floats = np.zeros(len(GROUPS))

    def add(self, facts: Facts) -> None:
        self.history.add_facts(facts._replace(arm=facts.group, shown_at=facts.shown_at // PERIOD_MS * PERIOD_MS))
        np.add.at(self.squares, facts.group, facts.squares)

    def merge(self, other: Self) -> None:
        self.history.merge(other.history)
        self.squares += other.squares

    def select(self, columns: Ints) -> Self:
        return self.from_arrays(self.to_arrays())

    def to_arrays(self) -> Arrays:
        return {**self.history.to_arrays(), "squares": self.squares}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        groups = cls()
        groups.history, groups.squares = History.from_arrays(arrays), arrays["squares"].copy()
        return groups
