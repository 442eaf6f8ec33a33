"""The counts of the bandit and of the holdout, by period and by lot of users."""

from typing import Self

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.comparisons import Comparisons, Keys
from optimizer.counts.facts import GROUPS, NO_LOT, Facts
from optimizer.events.visitors import LOTS


class Groups(Comparisons):
    """Compares groups in place of ads, and includes the repeats of sticky ads."""

    # The keys are the period, the group and the lot.
    WIDTH = 3
    HAS_TURNS = False

    def table(self) -> Floats:
        """Of shape (measures, periods, groups, lots + 1). The last lot holds imported totals, which name no user."""
        self.folded()
        table = np.zeros((len(self.sums), len(self.starts), len(GROUPS), LOTS + 1))
        table[:, *self.keys] = self.sums
        return table

    def select(self, columns: Ints) -> Self:
        return self.from_arrays(self.to_arrays())

    def _keyed(self, facts: Facts) -> tuple[Facts, Keys]:
        lot = np.where(facts.lot == NO_LOT, LOTS, facts.lot)
        return facts, np.array([np.zeros_like(lot), facts.group, lot], np.uint32)
