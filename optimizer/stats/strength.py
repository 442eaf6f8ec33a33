"""Each ad's reward per impression relative to the others', judged only within strata."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from optimizer.arrays import Floats, Ints
from optimizer.stats.sample import Sample, sums_by

# Before its own counts, an ad is taken to have had this many clicks at an ordinary rate.
PRIOR_HITS = 3.0
FITTING_ROUNDS = 20
# Two ads have met once they share this many impressions, or this part of the rarer one's.
MET_IMPRESSIONS, MET_PART = 100, 0.1


class Score(NamedTuple):
    """For each column, in clicks or their like. If it is no stronger than expected, each has `variance` as its mean."""

    earned: Floats
    expected: Floats
    variance: Floats


def score(sample: Sample, exposure: Floats, column: Ints, columns: int) -> Score:
    """Mantel-Haenszel sums: what rows earned against the rest of their strata, given their relative `exposure`."""
    part, reward = exposure / sample.in_stratum(exposure), sample.in_stratum(sample.reward)
    terms = sample.reward * (1 - part), (reward - sample.reward) * part, reward * part * (1 - part)
    return Score(*(sums_by(column, term / sample.dispersion[sample.arm], columns) for term in terms))


def fit(sample: Sample, exposure: Floats, column: Ints, columns: int, centred: bool = False) -> Floats:
    """A factor for each column, by Poisson regression with a level for each stratum, drawn a little towards 1."""
    factor = np.ones(columns)
    for _ in range(FITTING_ROUNDS):
        earned, expected, variance = score(sample, exposure * factor[column], column, columns)
        # Half a step, since with two ads each would otherwise make up the whole difference.
        factor *= np.sqrt((earned + PRIOR_HITS) / (expected + PRIOR_HITS * factor))
        if centred:
            factor /= np.exp(np.average(np.log(factor), weights=variance / (variance + PRIOR_HITS) + 1e-9))
    return factor


def strength_of(sample: Sample) -> Floats:
    return fit(sample, sample.shown, sample.arm, sample.arms, centred=True)


def leagues(sample: Sample) -> Ints:
    """A number for each ad, the same for those that have met, directly or by way of others."""
    shape = int(sample.stratum.max(initial=0)) + 1, sample.arms
    # How many of one ad's impressions were in strata where the other had at least some share of the traffic.
    presence = np.minimum(sample.shown / sample.in_stratum(sample.shown) * sample.arms, 1)
    shown, present = (coo_array((data, (sample.stratum, sample.arm)), shape) for data in (sample.shown, presence))
    beside = (shown.T @ present).toarray()
    met = beside >= np.clip(MET_PART * sample.by_arm(sample.shown), 1e-9, MET_IMPRESSIONS)[:, None]
    league: Ints = connected_components(met, directed=False)[1]
    return league
