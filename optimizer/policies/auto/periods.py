"""Evidence in the form that `auto` works on: Poisson counts and their exposure, in a dozen periods or so."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.buckets import levelled
from optimizer.counts.evidence import Evidence
from optimizer.counts.outliers import tamed
from optimizer.policies.auto.tuning import Tuning

# The newest period has about this many clicks, or this part of all. Each older one is longer by GROWTH.
FEWEST_CLICKS, SMALLEST_PART, GROWTH = 25.0, 1 / 2000, 1.5
FITTING_ROUNDS = 3


class Periods(NamedTuple):
    """Oldest first, as (periods, arms, runs). Runs come last, because numpy is slow on a short last axis."""

    clicks: Floats  # for value, the reward in units that scatter like clicks
    exposure: Floats  # the clicks that an average ad would have had by now
    levelled: Floats  # the same at each period's own overall rate, so that it compares ads whatever the tide
    shown: Floats  # impressions, as a part of all impressions so far
    awaited: Floats  # (arms, runs): the clicks that an average ad would still have coming
    impressions: Floats  # (runs,)

    @property
    def all_clicks(self) -> Floats:
        """For each run, those that came and those still awaited."""
        total: Floats = self.clicks.sum((0, 1)) + self.awaited.sum(0)
        return total

    def age(self, tuning: Tuning) -> Floats:
        """The part of the experiment's expected life that has passed. A young one has had little time to change."""
        return self.impressions / (self.impressions + tuning.impressions_ahead)

    @property
    def gaps(self) -> Floats:
        """From the middle of the period before to the middle of this one, as a part of all impressions."""
        lengths = self.shown.sum(1, keepdims=True)
        return np.concatenate((0 * lengths[:1], (lengths[1:] + lengths[:-1]) / 2))


def periods_of(evidence: Evidence) -> Periods:
    _, _, unit, timeline = tamed(evidence)
    shape = (-1, *timeline.exposure.shape[-2:])
    shown, arrived = timeline.exposure.reshape(shape), timeline.arrived.reshape(*shape[:2], 1)
    unit = unit.reshape(len(shown), 1, -1)
    clicks, exposure = timeline.reward.reshape(shape) / unit, shown * (arrived / unit)
    total = exposure.sum((1, 2), keepdims=True)
    total = np.where(total > 0, total, 1)
    rate = (clicks.sum((1, 2), keepdims=True) + 1e-3) / total
    exposure *= rate
    members = _members(exposure.sum(-1).mean(0))
    all_shown = np.maximum(shown.sum((1, 2), keepdims=True), 1)
    exposure = levelled(exposure, clicks, members, prior_clicks=1)
    by_period = members @ clicks, members @ exposure, members @ shown / all_shown
    clicks, exposure, part = (np.ascontiguousarray(sums.transpose(1, 2, 0)) for sums in by_period)
    # A late click can land in a bucket that its impression has left, when shards are merged.
    clicks *= exposure > 0
    awaited = (1 - arrived).mT @ shown * rate / unit
    return Periods(clicks, exposure, _at_each_level(clicks, exposure), part, awaited[:, 0].T, all_shown.ravel())


def _at_each_level(clicks: Floats, exposure: Floats) -> Floats:
    """Fit each ad's strength and each period's level in turn."""
    by_arm, by_period, fair = clicks.sum(0) + 1, clicks.sum(1, keepdims=True) + 1, exposure
    for _ in range(FITTING_ROUNDS):
        expected = (exposure * (by_arm / (fair.sum(0) + 1))).sum(1, keepdims=True) + 1
        fair = exposure * (by_period / expected)
    return fair


def _members(expected: Floats) -> Floats:
    """A row for each period, with a 1 for each of its buckets."""
    newest = max(FEWEST_CLICKS, SMALLEST_PART * expected.sum())
    age = expected[::-1].cumsum()[::-1] - expected / 2
    period = -(np.log1p(age * (GROWTH - 1) / newest) // np.log(GROWTH))
    return np.asarray(period == np.unique(period)[:, None], np.float64)
