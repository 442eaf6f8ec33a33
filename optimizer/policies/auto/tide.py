"""Each arm's strength, with whatever lifts or sinks all arms together taken out.

A bucket's clicks are Poisson with mean exposure × the bucket's level × the arm's strength. Where the level is
left free, arms are in effect compared only with those shown at the same time.
"""

from typing import NamedTuple

import numpy as np

from optimizer.policies.auto.tally import Array, over_arms, over_buckets, window

STRENGTH_PRIOR = 2.0  # in clicks
# A bucket's clicks may stray this far from a steady rate, as a chi-square, before its level is set free.
USUAL_SCATTER = 6.0
OWN_SWING, COMMON_SWING, LEAST_SWING = 3.0, 10.0, 1e-3
LEAST_STEADINESS = 0.3
DAMPING, FREE_STEPS = 0.7, 4


class Fit(NamedTuple):
    strength: Array  # (..., arms), about 1
    exposure: Array  # (..., arms), at each bucket's level
    compared: Array  # (..., arms): the part of it that tells about the arm, and not about the level


def first_strength(clicks: Array, exposure: Array) -> Array:
    """Plain rates, unless free levels explain the clicks far better. Plain rates can hide a swing, by crediting
    it to whichever arm had the traffic at the time."""
    plain, by_bucket = plain_strength(clicks, exposure), over_arms(clicks)
    free = fit_tide(clicks, exposure, np.full_like(by_bucket, LEAST_STEADINESS), plain, FREE_STEPS).strength
    level = (by_bucket + 1e-6) / (over_arms(exposure, free) + 1e-6)
    gain = np.vecdot(by_bucket, np.log(level)) + np.vecdot(over_buckets(clicks), np.log(free / plain))
    # By chance alone, the log likelihood gains a half for each bucket.
    return np.where(gain[..., None] > by_bucket.shape[-1] + 5, free, plain)


def steadiness(clicks: Array, exposure: Array, strength: Array) -> Array:
    """How firmly each bucket's level is held at 1, in clicks. Free levels waste evidence when nothing swings."""
    expected = over_arms(exposure, strength)[..., None]
    excess = over_arms(clicks)[..., None] - expected
    swing = np.maximum(_swing(excess, expected), _swing(window(excess, -3, 4), window(expected, -3, 4)))[..., 0]
    variance = OWN_SWING * swing + COMMON_SWING * swing.mean(-1, keepdims=True) + LEAST_SWING
    held: Array = LEAST_STEADINESS + 1 / variance
    return held


def plain_strength(clicks: Array, exposure: Array) -> Array:
    return (over_buckets(clicks) + STRENGTH_PRIOR) / (over_buckets(exposure) + STRENGTH_PRIOR)


def fit_tide(clicks: Array, exposure: Array, held: Array, strength: Array, steps: int) -> Fit:
    """Improve `strength` by Newton steps on each arm alone, which need no matrix of arms against arms."""
    by_bucket, by_arm = over_arms(clicks) + held, over_buckets(clicks) + STRENGTH_PRIOR
    squares = exposure * exposure

    def fit_at(strength: Array) -> Fit:
        level = by_bucket / (over_arms(exposure, strength) + held)
        levelled = over_buckets(exposure, level)
        compared = levelled - strength * over_buckets(squares, level * level / by_bucket)
        return Fit(strength, levelled, np.maximum(compared, 1e-5 * levelled))

    fit = fit_at(strength)
    for _ in range(steps):
        levelled = fit.exposure + STRENGTH_PRIOR
        step = np.log(by_arm / (fit.strength * levelled)) * levelled / (fit.compared + STRENGTH_PRIOR)
        fit = fit_at(fit.strength * np.exp(DAMPING * np.minimum(np.maximum(step, -1), 1)))
    return fit


def _swing(excess: Array, expected: Array) -> Array:
    """The squared relative deviation, beyond what chance explains."""
    swing: Array = np.maximum(excess**2 - USUAL_SCATTER * expected, 0) / (expected + 2) ** 2
    return swing
