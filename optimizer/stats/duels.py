"""Sequential tests of one ad against each of the others.

Between equal ads, a stratum's clicks fall in proportion to impressions, whatever its overall rate. The likelihood
ratio of a lead is then a fair bet, and by Ville's inequality a stake of 1 ever grows to x in at most 1 run of x,
however often it is looked at. What the bet has grown to is called an e-value.
"""

import numpy as np
from scipy.special import ndtr

from optimizer.arrays import Bools, Floats
from optimizer.counts.periods import milestones
from optimizer.stats.sample import Sample, sums_by
from optimizer.stats.strength import PRIOR_HITS

# The test bets on these leads, as log ratios. Most is on the lead of a quarter that ad tests look for.
LEADS = np.array([0.02, 0.08, 0.25, 0.8])
STAKES = np.array([0.05, 0.15, 0.6, 0.2])
# Other borders between periods are soon dropped, so a call that rests on one must have this much to spare.
TO_SPARE = 30
# The e-value, for each rival, at which the order of the ads is taken to have changed.
OVERTAKEN = 300
SURE = 0.95


class Duels:
    """`arm` against every ad, in the strata where both were shown."""

    def __init__(self, sample: Sample, arm: int, sizes: Floats) -> None:
        """`sizes` is all the impressions of each period."""
        self._sample, self._arm, self._sizes = sample, arm, sizes
        own = sample.arm == arm
        shown, self._reward = sample.in_stratum(sample.shown * own), sample.in_stratum(sample.reward * own)
        self._part = shown / (shown + sample.shown)
        self._dispersion = np.maximum(sample.dispersion, sample.dispersion[arm])[sample.arm]

    def e_values(self) -> Floats:
        """For each ad, the most evidence that there has been that `arm` is better. It does not fall back."""
        so_far = _mixed(self._log_ratios(LEADS).cumsum(1))
        best: Floats = (so_far / np.where(milestones(self._sizes), 1, TO_SPARE)[:, None]).max(0, initial=0)
        return best

    def last_change(self, rivals: Bools) -> int | None:
        """The first period since `arm` was overtaken by one of its rivals, or overtook one that had clearly led."""
        behind, needed = self._log_ratios(-LEADS)[..., rivals], OVERTAKEN * rivals.sum()
        since = _mixed(behind[:, ::-1].cumsum(1)[:, ::-1]).max(1, initial=0)[1:]
        before = _mixed(behind.cumsum(1)).max(1, initial=0)[:-1]
        return next((int(e.argmax()) + 1 for e in (since, before) if e.max(initial=0) > needed), None)

    def most_lost(self, strength: Floats, rivals: Bools) -> float:
        """The part of the best ad's reward that `arm` may fall short by: the 95th percentile of its posterior."""
        sample, part = self._sample, self._part
        terms = sample.reward * part, self._reward * (1 - part), (sample.reward + self._reward) * part * (1 - part)
        theirs, ours, shared = (sample.by_arm(term / self._dispersion)[rivals] + PRIOR_HITS for term in terms)
        losses = np.arange(1000) / 1000
        margins = np.log(strength[self._arm] / strength[rivals] / (1 - losses[:, None]))
        chances = ndtr(margins / np.sqrt(shared / (theirs * ours))).prod(1)
        return float((chances < SURE).mean())

    def _log_ratios(self, leads: Floats) -> Floats:
        """Of shape (leads, periods, ads)."""
        sample, shape = self._sample, (len(self._sizes), self._sample.arms)
        lead, places = leads[:, None], sample.period * sample.arms + sample.arm
        ratios = self._reward * lead - (self._reward + sample.reward) * np.log1p(np.expm1(lead) * self._part)
        return np.array([sums_by(places, row / self._dispersion, shape[0] * shape[1]).reshape(shape) for row in ratios])


def _mixed(log_ratios: Floats) -> Floats:
    """E-values from the log likelihood ratios of each lead. Huge ones keep their order without overflowing."""
    return np.tensordot(STAKES, np.exp(np.minimum(log_ratios, 100) + np.log1p((log_ratios - 100).clip(0))), 1)
