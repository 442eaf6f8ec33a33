"""What the same visitors would have earned had the ads that they could see been shown equally often."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.comparisons import AUDIENCE, alike
from optimizer.stats.features import Interaction, strengths_for
from optimizer.stats.sample import Sample, sums_by

# No estimate is given if more than this part of the traffic could have had ads that were never compared.
MOST_UNKNOWN = 0.05


class EvenSplit(NamedTuple):
    # Of shape (2, periods): what was earned, and what an even split would have. None if that cannot be told.
    rewards: Floats | None
    # For each ad: what it would have earned from all visitors.
    alone: Floats


def even_split(
    sample: Sample, strength: Floats, found: Sequence[Interaction], league: Ints, running: Bools, periods: int
) -> EvenSplit:
    """An audience could see the ads that it was ever shown, each from its first impression until its last.

    Ads that are still `running` could be seen until now.
    """
    audience, audiences = alike(sample.keys[[AUDIENCE]])
    allowed, shown = np.zeros((len(audiences), sample.arms), np.bool_), np.zeros((periods, sample.arms), np.bool_)
    allowed[audience, sample.arm] = shown[sample.period, sample.arm] = True
    live = (shown.cumsum(0) > 0) & (running | (shown[::-1].cumsum(0)[::-1] > 0))
    rewards, alone, unknown = np.zeros((2, periods)), np.zeros(sample.arms), 0.0
    for period in np.unique(sample.period).tolist():
        here = sample.period == period
        rows = sample.only(here)
        _, example, stratum = np.unique(rows.stratum, return_index=True, return_inverse=True)
        strengths = strengths_for(rows.keys[:, example], strength, found)
        sizes, earned = sums_by(stratum, rows.shown), sums_by(stratum, rows.reward)
        level = earned / sums_by(stratum, rows.shown * strengths[stratum, rows.arm])
        choices = allowed[audience[here][example]] & live[period]
        known = ~(choices & (league != league[rows.arm[example], None])).any(1)
        even = np.where(known, sizes * level * np.vecdot(choices, strengths) / choices.sum(1), earned)
        rewards[:, period] = earned.sum(), even.sum()
        alone += (sizes * level) @ strengths
        unknown += sizes[~known].sum()
    return EvenSplit(rewards if unknown <= MOST_UNKNOWN * sample.shown.sum() else None, alone)
