"""The counts on which ads are compared: those of fresh draws, in strata of like visitors."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.comparisons import ARM, AUDIENCE, PERIOD, SLOT, Keys, alike
from optimizer.experiments.experiment import Reward

# With fewer clicks or conversions than this, a ratio of two rates is not worth printing.
FEW_HITS = 20
# Ads are always compared within these.
PLACEMENT = (PERIOD, SLOT, AUDIENCE)


class Sample(NamedTuple):
    """Rows of the comparisons table. A stratum is a set of rows whose visitors were alike and came at one time."""

    keys: Keys
    stratum: Ints
    shown: Floats
    reward: Floats
    squares: Floats
    # For each ad: its reward divided by this scatters like a Poisson count.
    dispersion: Floats
    # For each period: how many times noisier repeat users had made the reward by its end.
    crowding: Floats

    @property
    def arm(self) -> Ints:
        return np.asarray(self.keys[ARM], np.int64)

    @property
    def period(self) -> Ints:
        return np.asarray(self.keys[PERIOD], np.int64)

    @property
    def arms(self) -> int:
        return len(self.dispersion)

    def by_arm(self, amounts: Floats) -> Floats:
        return sums_by(self.arm, amounts, self.arms)

    def in_stratum(self, amounts: Floats) -> Floats:
        """For each row, the sum over its stratum."""
        return sums_by(self.stratum, amounts)[self.stratum]

    def only(self, rows: Bools) -> Sample:
        stratum, shown, reward, squares = self.stratum[rows], self.shown[rows], self.reward[rows], self.squares[rows]
        return Sample(self.keys[:, rows], stratum, shown, reward, squares, self.dispersion, self.crowding)

    def within(self, *keys: int) -> Sample:
        """With strata that are alike in placement and in these keys, and one row for each of their ads."""
        stratum, _ = alike(self.keys[sorted({*PLACEMENT, *keys})])
        _, example, row = np.unique(stratum * self.arms + self.arm, return_index=True, return_inverse=True)
        shown, reward, squares = (sums_by(row, column) for column in (self.shown, self.reward, self.squares))
        return Sample(self.keys[:, example], stratum[example], shown, reward, squares, self.dispersion, self.crowding)


def sums_by(index: Ints, amounts: Floats, length: int = 0) -> Floats:
    return np.bincount(index, amounts, length).astype(np.float64, copy=False)


def rewarded(sums: Floats, reward: Reward) -> tuple[Floats, Floats, Floats, Floats]:
    """Impressions, the events that can earn the reward, the reward and its squares, from a table's `sums`."""
    impressions, clicks, conversions, value, squares = sums
    if reward == "value":
        return impressions, (conversions if conversions.any() else clicks), value, squares
    hits = clicks if reward == "click" else conversions
    return impressions, hits, hits, hits
