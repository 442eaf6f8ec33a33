"""A prior for each arm from all the arms: a new ad is probably about as good as the others."""

from typing import NamedTuple

import numpy as np

from optimizer.policies.auto.tally import Array

# The prior's weight in clicks before the arms show how much they differ, and how far that may move it.
USUAL_CLICKS, FEWEST_CLICKS, MOST_CLICKS = 4.5, 1.0, 18.0
# How many well-known arms it takes to move it halfway.
ARMS_TO_LEARN = 3.0


class Pool(NamedTuple):
    """A Gamma prior, with a last axis of length 1."""

    mean: Array
    exposure: Array


def pool_of(clicks: Array, exposure: Array) -> Pool:
    """Each well-known arm counts once, so that the leader's traffic doesn't make it the norm."""
    overall = (_total(clicks) + 1) / (_total(exposure) + 1)
    weight = 1 / (exposure + USUAL_CLICKS / overall)
    mean = (_total(clicks * weight) + overall) / (_total(exposure * weight) + 1)
    weight = (exposure + USUAL_CLICKS / mean) ** -2
    beyond_chance = _total(weight * ((clicks / mean - exposure) ** 2 - exposure / mean))
    spread = (ARMS_TO_LEARN / USUAL_CLICKS + beyond_chance) / (ARMS_TO_LEARN + _total(weight * exposure**2))
    return Pool(mean, 1 / (mean * np.clip(spread, 1 / MOST_CLICKS, 1 / FEWEST_CLICKS)))


def _total(counts: Array) -> Array:
    total: Array = counts.sum(-1, keepdims=True, dtype=np.float64)
    return total
