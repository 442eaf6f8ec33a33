"""Where an arm's own click rate fell.

While one arm has nearly all the traffic, its wearing out looks just like a low tide. So a drop is only a
suspicion: it sends traffic to the other arms, and their clicks settle it.
"""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Bools
from optimizer.policies.auto.tally import Array, over_arms, window

BUCKETS_BEFORE, BUCKETS_AFTER = 7, 10
# Every edge of every arm is searched, so a drop needs this log likelihood ratio to stand out.
CONVINCING, STEEPNESS = 9.5, 1.8
# However clear a drop is, it is more often the tide.
HIGHEST_LOG_ODDS = -2.6
# The jump's prior is centred on the drop, with a deviation that grows with it.
DEEPEST, LEAST_SPREAD, SPREAD = -1.2, 0.05, 0.25


class Suspicion(NamedTuple):
    """A prior for a jump in an arm's log strength at the start of a bucket. Broadcasts to (..., buckets, arms)."""

    log_odds: Array
    mean: Array | float
    deviation: Array | float


def suspect_drops(clicks: Array, exposure: Array) -> Suspicion:
    before, exposure_before = window(clicks, -BUCKETS_BEFORE, 0) + 0.5, window(exposure, -BUCKETS_BEFORE, 0) + 1e-3
    after, exposure_after = window(clicks, 0, BUCKETS_AFTER) + 0.5, window(exposure, 0, BUCKETS_AFTER) + 1e-6
    # The half click added after the edge comes with the exposure that it would have taken before.
    padded = exposure_after + 0.5 * exposure_before / before
    pooled = (before + after) / (exposure_before + padded)
    log_before, log_after = np.log(before / (exposure_before * pooled)), np.log(after / (padded * pooled))
    fall = np.clip(log_after - log_before, DEEPEST, 0)
    # A minor arm's drop already shows against the other arms, and must not count twice.
    dominance = window(exposure * exposure / (over_arms(exposure)[..., None] + 1e-9), 0, BUCKETS_AFTER) / exposure_after
    surprise = (before * log_before + after * log_after) * (fall < 0) * dominance
    log_odds = np.minimum(STEEPNESS * (surprise - CONVINCING), HIGHEST_LOG_ODDS)
    return Suspicion(np.where(_peaks(surprise), log_odds, -50), fall, LEAST_SPREAD - SPREAD * fall)


def _peaks(scores: Array) -> Bools:
    """One drop shows at several edges in a row. Keep the one where it is clearest."""
    peak = np.ones(scores.shape, np.bool_)
    for distance in (1, 2):
        rises = scores[..., distance:, :] > scores[..., :-distance, :]
        peak[..., distance:, :] &= rises
        peak[..., :-distance, :] &= ~rises
    return peak
