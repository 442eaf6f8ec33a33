"""The counts on which ads are compared: fresh draws of ads in the contest, with outliers pulled in."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.comparisons import ARM, AUDIENCE, PERIOD, SLOT, Keys, alike
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import Evidence
from optimizer.counts.outliers import Tamed
from optimizer.events.visitors import LOTS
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
    # For each ad: its reward divided by this scatters like a Poisson count.
    dispersion: Floats

    @property
    def arm(self) -> Ints:
        return self.keys[ARM].astype(np.int64)

    @property
    def period(self) -> Ints:
        return self.keys[PERIOD].astype(np.int64)

    @property
    def arms(self) -> int:
        return len(self.dispersion)

    def by_arm(self, amounts: Floats) -> Floats:
        return sums_by(self.arm, amounts, self.arms)

    def in_stratum(self, amounts: Floats) -> Floats:
        """For each row, the sum over its stratum."""
        return sums_by(self.stratum, amounts)[self.stratum]

    def only(self, rows: Bools) -> "Sample":
        return Sample(self.keys[:, rows], self.stratum[rows], self.shown[rows], self.reward[rows], self.dispersion)

    def within(self, *keys: int) -> "Sample":
        """With strata that are alike in placement and in these keys, and one row for each of their ads."""
        stratum, _ = alike(self.keys[sorted({*PLACEMENT, *keys})])
        _, example, row = np.unique(stratum * self.arms + self.arm, return_index=True, return_inverse=True)
        shown, reward = sums_by(row, self.shown), sums_by(row, self.reward)
        return Sample(self.keys[:, example], stratum[example], shown, reward, self.dispersion)


def sums_by(index: Ints, amounts: Floats, length: int = 0) -> Floats:
    return np.bincount(index, amounts, length).astype(np.float64, copy=False)


def rewarded(sums: Floats, reward: Reward) -> tuple[Floats, Floats, Floats, Floats]:
    """Impressions, the events that can earn the reward, the reward and its squares, from a table's `sums`."""
    impressions, clicks, conversions, value, squares = sums
    if reward == "value":
        return impressions, (conversions if conversions.any() else clicks), value, squares
    hits = clicks if reward == "click" else conversions
    return impressions, hits, hits, hits


def sample_of(counts: Counts, evidence: Evidence, tame: Tamed, compared: Bools) -> Sample:
    table = counts.comparisons.folded()
    shown, _, reward, squares = rewarded(table.sums, evidence.kind)
    reward, period = reward.clip(0), table.keys[PERIOD].astype(np.int64)
    for arm in np.flatnonzero(tame.excess).tolist():
        excess = tame.excess[arm]
        # A huge order is in the row with the squares. A user who never clicks is missed where the impressions are.
        weight = (table.keys[ARM] == arm) * (squares if excess > 0 else shown).clip(0)
        in_period = sums_by(period, weight, len(table.starts))
        when = _timing(counts, evidence, arm, np.sign(excess)) * (in_period > 0)
        part = when[period] / max(when.sum(), 1e-300) * weight / np.maximum(in_period[period], 1e-300)
        # The excess includes that of sticky repeats, which are not in this table.
        fresh = shown[table.keys[ARM] == arm].sum() / max(evidence.impressions[arm], 1)
        reward = (reward - excess * part * (1 if evidence.valued and excess > 0 else fresh)).clip(0)
    sample = Sample(table.keys, period, shown, reward, tame.dispersion)
    return sample.only((shown > 0) & compared[sample.arm])


def outlying_lot(evidence: Evidence, arm: int) -> int:
    assert evidence.lots is not None
    shown, reward = evidence.lots.impressions[:, arm], evidence.lots.reward[:, arm]
    return int(np.abs(reward - shown * (reward.sum() - reward) / np.maximum(shown.sum() - shown, 1)).argmax())


def _timing(counts: Counts, evidence: Evidence, arm: int, sign: float) -> Floats:
    """How far the outlier's lot was out of line in each period of the comparisons, as the groups table shows."""
    groups, lot = counts.groups, outlying_lot(evidence, arm)
    shown, _, reward, _ = rewarded(groups.table().sum(2)[..., :LOTS], evidence.kind)
    others = (reward.sum(1) - reward[:, lot]) / np.maximum(shown.sum(1) - shown[:, lot], 1)
    surplus = (sign * (reward[:, lot] - others * shown[:, lot])).clip(0)
    # Chance gives small surpluses in every period, so those count for little.
    surplus *= surplus**2 / (
        surplus**2 + 4 * others * shown[:, lot] * reward.sum() / max(evidence.hits.sum(), 1) + 1e-300
    )
    edges = np.column_stack((groups.starts, groups.ends)).ravel()
    so_far = np.append(0, surplus.cumsum()).repeat(2)[1:-1]
    return np.diff(np.interp(counts.comparisons.ends, edges, so_far), prepend=0)
