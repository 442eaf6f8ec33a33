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

# The tests bet on these leads, as log ratios. One puts most on the lead of a quarter that ad tests look for.
# The other is quicker to find ads that are far behind.
LEADS = np.array([0.02, 0.08, 0.25, 0.8, 2.0])
ON_USUAL_LEADS = np.array([0.04, 0.12, 0.7, 0.1, 0.04])
ON_LARGE_LEADS = np.array([0.0, 0.05, 0.25, 0.3, 0.4])
# Other borders between periods are soon dropped, so a call that rests on one must have this much to spare.
TO_SPARE = 30
# The e-value, for each rival, at which the order of the ads is taken to have changed.
OVERTAKEN = 300
SURE = 0.95
# A click rate near 100% has little variance, but never none.
LEAST_NOISE = 0.05


class Duels:
    """`arm` against every ad, in the strata where both were shown."""

    def __init__(self, sample: Sample, arm: int, sizes: Floats) -> None:
        """`sizes` is all the impressions of each period."""
        self._sample, self._arm, self._sizes = sample, arm, sizes
        own = sample.arm == arm
        shown, squares = sample.in_stratum(own * sample.shown), sample.in_stratum(own * sample.squares)
        self._reward = sample.in_stratum(own * sample.reward)
        self._part = part = shown / (shown + sample.shown)
        self._dispersion = np.maximum(sample.dispersion, sample.dispersion[arm])
        # Each click counts by how unexpected its side was, so its noise is judged with and without those weights.
        sides = np.array([[self._reward, sample.reward], [squares, sample.squares]])
        met = (part > 0) * np.array([*sides.sum(1), shown + sample.shown])
        weighted = (sides * np.array([1 - part, part]) ** 2).sum(1)
        self._moments = self._by_period(np.concatenate((weighted, met)))

    def e_values(self, stakes: Floats = ON_USUAL_LEADS) -> Floats:
        """For each ad, the most evidence that there has been that `arm` is better. It does not fall back."""
        so_far = self._running(LEADS, stakes)
        best: Floats = (so_far / np.where(milestones(self._sizes), 1, TO_SPARE)[:, None]).max(0, initial=0)
        return best

    def last_change(self, rivals: Bools) -> int | None:
        """The first period since `arm` was overtaken by one of its rivals, or overtook one that had clearly led."""
        # With all that is known of the noise by now, a lull between an ad's large orders is not taken for a change.
        since = self._running(-LEADS, ON_USUAL_LEADS, self._dispersion, backwards=True)[1:, rivals].max(1, initial=0)
        before = self._running(-LEADS, ON_USUAL_LEADS, self._dispersion)[:-1, rivals].max(1, initial=0)
        needed = OVERTAKEN * rivals.sum()
        return next((int(e.argmax()) + 1 for e in (since, before) if e.max(initial=0) > needed), None)

    def most_lost(self, strength: Floats, rivals: Bools) -> float:
        """The part of the best ad's reward that `arm` may fall short by: the 95th percentile of its posterior."""
        sample, part = self._sample, self._part
        terms = sample.reward * part, self._reward * (1 - part), (sample.reward + self._reward) * part * (1 - part)
        theirs, ours, shared = ((sample.by_arm(term) / self._dispersion)[rivals] + PRIOR_HITS for term in terms)
        losses = np.arange(1000) / 1000
        margins = np.log(strength[self._arm] / strength[rivals] / (1 - losses[:, None]))
        chances = ndtr(margins / np.sqrt(shared / (theirs * ours))).prod(1)
        return float((chances < SURE).mean())

    def _running(
        self, leads: Floats, stakes: Floats, least_dispersion: Floats | float = 0, backwards: bool = False
    ) -> Floats:
        """Of shape (periods, ads): the e-value of all periods up to each one, or from each one on."""
        lead, order = leads[:, None], slice(None, None, -1 if backwards else 1)
        rows = self._reward * lead - (self._reward + self._sample.reward) * np.log1p(np.expm1(lead) * self._part)
        weighted_reward, weighted_squares, reward, squares, shown = self._moments[:, order].cumsum(1) + 1e-300
        # The noise is as it was at the time, so that later traffic cannot take a call back.
        size = np.maximum(weighted_squares / weighted_reward, squares / reward)
        crowding = self._sample.crowding[-1] if backwards else self._sample.crowding[:, None]
        dispersion = np.maximum(size - reward / shown, LEAST_NOISE * size) * crowding
        log_ratios = self._by_period(rows)[:, order].cumsum(1) / np.maximum(dispersion, least_dispersion)
        # Huge ones must keep their order without overflowing.
        log_ratios = np.minimum(log_ratios, 100) + np.log1p((log_ratios - 100).clip(0))
        return np.tensordot(stakes, np.exp(log_ratios), 1)[order]

    def _by_period(self, amounts: Floats) -> Floats:
        """From (any, rows) to (any, periods, ads)."""
        sample, periods = self._sample, len(self._sizes)
        places = sample.period * sample.arms + sample.arm
        return np.array([sums_by(places, row, periods * sample.arms).reshape(periods, -1) for row in amounts])
