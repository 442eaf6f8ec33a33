"""Keeps one user or one order from deciding anything. Either shows as one lot that is out of line.

Only each ad's most extreme lot is pulled in, and only to a few times the next. So a large order counts in full as
soon as the ad has had another like it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.dispersion import UNSEEN_VALUE, dispersion
from optimizer.counts.evidence import ByLot, Evidence
from optimizer.counts.timeline import Timeline, timeline_of

# A lot may stray this many times as far as the next, and always by a few hits.
TIMES_THE_NEXT, FEW_HITS = 2.5, 5.0
# By chance alone, the variance between 32 lots is seldom overstated by more than this part.
CHANCE_SCATTER = 0.5
# A lot that is out of line has more than this part of its ad's scatter.
SUSPECT_PART = 0.2
LEVELLING_STEPS = 8


class Tamed(NamedTuple):
    """Evidence with the outliers pulled in. Arrays are (..., arms)."""

    reward: Floats
    excess: Floats  # what was taken off: zero for most ads, and negative for a user who views and never clicks
    dispersion: Floats  # variance over mean of `reward`, with what repeat users add
    timeline: Timeline


def tamed(evidence: Evidence) -> Tamed:
    timeline, lots = timeline_of(evidence), evidence.lots
    if lots is None:
        return Tamed(evidence.reward, np.zeros_like(evidence.reward), dispersion(evidence), timeline)
    residuals = _residuals(lots)
    excess, padding = np.zeros_like(evidence.reward), np.ones_like(evidence.reward)
    squares = residuals * residuals
    # Most evidence has no lot that strays much further than the rest, and is spared the search.
    if (squares.max(0) > SUSPECT_PART * squares.sum(0) + (0 if evidence.valued else FEW_HITS**2 / 2)).any():
        residuals, weights = _pulled_in(lots, squares.argmax(0), evidence.valued)
        excess = ((1 - weights) * residuals).sum(0)
        squares = (weights * residuals) ** 2
        # An outlier's views stay in the exposure, but tell no more than its weight.
        views = evidence.impressions + 1
        kept_views = views - ((1 - weights) * lots.impressions).sum(0)
        padding = views / np.maximum(kept_views, 1)
        kept_squares = evidence.reward_squares - ((1 - weights**2) * lots.reward_squares).sum(0)
        evidence = replace(evidence, reward=evidence.reward - excess, reward_squares=np.maximum(kept_squares, 0))
        if excess.any():
            timeline = timeline._replace(reward=_taken_off(timeline, excess))
    independent = dispersion(evidence)
    in_lots = np.maximum(lots.reward.sum(0) - excess, independent)
    between_lots = squares.sum(0) / in_lots - CHANCE_SCATTER * independent
    return Tamed(evidence.reward, excess, np.maximum(independent, between_lots) * np.maximum(padding, 1), timeline)


def _residuals(lots: ByLot) -> Floats:
    """Each lot's reward, less what the ad's other lots would have earned from its impressions."""
    rate = (lots.reward.sum(0) - lots.reward) / np.maximum(lots.impressions.sum(0) - lots.impressions, 1)
    residuals: Floats = lots.reward - rate * lots.impressions
    return residuals


def _pulled_in(lots: ByLot, extreme: Ints, valued: bool) -> tuple[Floats, Floats]:
    """Residuals against the rate without each ad's most extreme lot, and a weight that is below 1 only for it."""
    places = np.arange(len(lots.reward)).reshape(-1, *[1] * (lots.reward.ndim - 1))
    usual = places != extreme
    impressions, hits, reward = ((usual * sums).sum(0) for sums in lots[:3])
    residuals = lots.reward - lots.impressions * reward / np.maximum(impressions, 1)
    least = np.full_like(reward, FEW_HITS)
    if valued:
        # With no other value to compare it to, an order is not an outlier.
        total = reward.sum(-1, keepdims=True)
        least = np.where(total > 0, UNSEEN_VALUE * total / np.maximum(hits.sum(-1, keepdims=True), 1), np.inf)
    limit = np.maximum(TIMES_THE_NEXT * np.abs(usual * residuals).max(0), least)
    return residuals, 1 / np.maximum(np.abs(residuals) / limit, 1)


def _taken_off(timeline: Timeline, excess: Floats) -> Floats:
    """Lots have no time, so the excess comes off the buckets that stand out most, down to a common height."""
    reward, exposure = timeline.reward, timeline.exposure * timeline.arrived[..., None]
    sign, amount = np.sign(excess)[..., None, :], np.abs(excess)[..., None, :]
    kept = np.maximum(reward.sum(-2, keepdims=True) - sign * amount, 0)
    surplus = sign * (reward - exposure * kept / np.maximum(exposure.sum(-2, keepdims=True), 1e-9))
    noise, above = np.sqrt(exposure + 1), np.maximum(surplus, 0)
    for _ in range(LEVELLING_STEPS):
        slope = np.maximum((noise * (above > 0)).sum(-2, keepdims=True), 1)
        above = np.maximum(above - noise * np.maximum(above.sum(-2, keepdims=True) - amount, 0) / slope, 0)
    levelled: Floats = reward - sign * above
    return levelled
