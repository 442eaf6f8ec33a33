"""Whether an arm's strength jumped against the others, when, and by how much.

Each arm may jump once, at any bucket edge. Every edge gets a Gaussian approximation of its likelihood, and the
result is the average over all of them and over no jump at all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats
from optimizer.policies.auto.drops import Suspicion
from optimizer.policies.auto.tally import Array, over_arms, over_buckets, window

# The prior odds that an arm has jumped at some time with no drop to give it away, and the jump's usual size.
UNANNOUNCED_ODDS, UNANNOUNCED_SIZE = 0.0015, 0.8
LARGEST_JUMP = 2.0


class Changes(NamedTuple):
    since: Array  # (..., buckets, arms): the expected change in log strength from that bucket until now
    variance: Array  # (..., arms): the doubt that this adds about the log strength now
    chance: Array  # (..., arms): that the arm jumped at all


class Contrast(NamedTuple):
    """For each edge and arm, what the clicks say about a jump there."""

    score: Array  # clicks after the edge, less those expected without a jump
    information: Array
    stale: Array  # the part of the arm's evidence that is from before the edge


def suspect_anything(sizes: Floats) -> Suspicion:
    reach = np.append(0, sizes[1:] + sizes[:-1]) / (2 * sizes.sum() + 1)
    return Suspicion(np.log(UNANNOUNCED_ODDS * reach + 1e-20).astype(np.float32)[:, None], 0.0, UNANNOUNCED_SIZE)


def contrast_edges(clicks: Array, exposure: Array, strength: Array) -> Contrast:
    """Given each bucket's total clicks, so that no swing of all arms together can pass for a jump."""
    total = over_arms(clicks)[..., None] + 0.01
    part = exposure * strength[..., None, :] / (over_arms(exposure, strength)[..., None] + 0.01)
    expected = total * part
    score, after = window(clicks - expected, 0), window(expected * (1 - part), 0)
    stale = 1 - after / (after[..., :1, :] + 1e-3)
    information = after * stale
    # An arm's jump shows only against arms that also ran on both sides of the edge.
    of_others = over_arms(information)[..., None] - information
    return Contrast(score - score[..., :1, :] * (1 - stale), np.clip(information, 0, np.abs(of_others)), stale)


def weigh_changes(contrast: Contrast, suspicions: Sequence[Suspicion]) -> Changes:
    posteriors = [_updated(suspicion, contrast) for suspicion in suspicions]
    top = np.maximum(np.maximum.reduce([posterior.log_odds for posterior in posteriors]).max(-2, keepdims=True), 0)
    odds, jumps, squares = (np.zeros_like(contrast.score) for _ in range(3))
    for log_odds, mean, deviation in posteriors:
        weight = np.exp(np.maximum(log_odds - top, -40))
        odds += weight
        jumps += weight * mean
        squares += weight * (mean * mean + deviation * deviation)
    any_jump = over_buckets(odds)
    total = any_jump + np.exp(-top[..., 0, :])
    jumps /= total[..., None, :]
    variance = over_buckets(squares * contrast.stale**2) / total - over_buckets(jumps * contrast.stale) ** 2
    return Changes(window(jumps, 1), np.maximum(variance, 0), any_jump / total)


def _updated(prior: Suspicion, contrast: Contrast) -> Suspicion:
    precision = 1 / (prior.deviation * prior.deviation)
    variance = 1 / (contrast.information + precision)
    pull = contrast.score + prior.mean * precision
    mean = pull * variance
    log_ratio = (pull * mean - prior.mean * prior.mean * precision + np.log(variance * precision)) / 2
    return Suspicion(prior.log_odds + log_ratio, np.clip(mean, -LARGEST_JUMP, LARGEST_JUMP), np.sqrt(variance))
