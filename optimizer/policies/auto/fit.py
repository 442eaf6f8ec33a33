"""How good each arm is right now, and how sure that is."""

from typing import NamedTuple

import numpy as np

from optimizer.counts.evidence import Evidence
from optimizer.policies.auto.changes import Changes, contrast_edges, suspect_anything, weigh_changes
from optimizer.policies.auto.drops import suspect_drops
from optimizer.policies.auto.pool import pool_of
from optimizer.policies.auto.tally import Array, Tally, over_buckets, tally_of
from optimizer.policies.auto.tide import first_strength, fit_tide, steadiness

# Fewer can't show a change, and most new experiments are spared the search.
CLICKS_TO_SHOW_CHANGE = 30
FIRST_STEPS, STEPS_AFTER_CHANGES = 4, 3


class Beliefs(NamedTuple):
    """Arrays of (..., arms). Strength is relative to the average impression, and exposure is in its clicks."""

    strength: Array
    exposure: Array
    compared: Array  # the exposure that counts as evidence
    awaited: Array  # exposure whose clicks are still on their way
    doubt: Array  # variance of the log strength, from changes that may have happened
    past_strength: Array  # (..., buckets, arms), with next to no prior


def beliefs_of(evidence: Evidence, surer_than: float = 0.0) -> Beliefs:
    """A change counts in proportion to its chance, where that is over `surer_than`."""
    tally = tally_of(evidence)
    clicks, exposure = tally.clicks, tally.exposure
    by_arm, strength = over_buckets(clicks).astype(np.float64), first_strength(clicks, exposure)
    held = steadiness(clicks, exposure, strength)
    several = len(tally.sizes) > 1
    fit = fit_tide(clicks, exposure, held, strength, FIRST_STEPS * several)
    earlier, doubt = np.ones_like(exposure), np.zeros_like(by_arm)
    if several and by_arm.sum(-1).max() >= CLICKS_TO_SHOW_CHANGE:
        changes = find_changes(tally, fit.strength)
        counted = changes.chance > surer_than
        earlier, doubt = np.exp(-changes.since * counted[..., None, :]), doubt + changes.variance * counted
        # An arm that was twice as good before has had, in effect, twice the exposure then.
        fit = fit_tide(clicks, exposure * earlier, held, fit.strength, STEPS_AFTER_CHANGES)
    pool = pool_of(by_arm, fit.exposure)
    return Beliefs(
        strength=(by_arm + pool.mean * pool.exposure) / (fit.exposure + pool.exposure),
        exposure=fit.exposure + pool.exposure,
        compared=fit.compared + pool.exposure,
        awaited=tally.awaited,
        doubt=doubt,
        past_strength=earlier * ((by_arm + 0.1 * pool.mean) / (fit.exposure + 0.1)).astype(np.float32)[..., None, :],
    )


def find_changes(tally: Tally, strength: Array) -> Changes:
    suspicions = suspect_drops(tally.clicks, tally.exposure), suspect_anything(tally.sizes)
    return weigh_changes(contrast_edges(tally.clicks, tally.exposure, strength), suspicions)
