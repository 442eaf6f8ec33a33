"""How much more the bandit earns than the holdout."""

import math

import numpy as np
from msgspec import Struct

from optimizer.counts.counts import Counts
from optimizer.counts.facts import GROUPS

Z_95 = 1.959964
_COMPARED = [GROUPS.index("bandit"), GROUPS.index("holdout")]


class Lift(Struct):
    """Reward per impression, bandit ÷ holdout − 1, with a 95% interval. None until both groups have a click."""

    estimate: float | None
    low: float | None
    high: float | None
    bandit_impressions: int
    bandit_reward: float
    holdout_impressions: int
    holdout_reward: float


def lift_over_holdout(counts: Counts, valued: bool) -> Lift | None:
    """A Mantel-Haenszel ratio over periods, so a holdout that began late is compared only with its own time."""
    history = counts.groups.history
    shown = history.impressions[:, _COMPARED]
    if not shown[:, 1].any():
        return None
    reward = (history.reward if valued else history.clicks)[:, _COMPARED]
    impressions, rewards = shown.sum(0), reward.sum(0)
    totals = int(impressions[0]), float(rewards[0]), int(impressions[1]), float(rewards[1])
    weights = shown[:, ::-1] / np.maximum(shown.sum(1, keepdims=True), 1)
    weighted = (weights * reward).sum(0)
    if not weighted.all():
        return Lift(None, None, None, *totals)
    variance_per_reward = (counts.groups.squares[_COMPARED] / rewards if valued else 1) - rewards / impressions
    error = math.sqrt(max(((weights**2 * reward).sum(0) * variance_per_reward / weighted**2).sum(), 0))
    ratio = float(weighted[0] / weighted[1])
    return Lift(ratio - 1, ratio * math.exp(-Z_95 * error) - 1, ratio * math.exp(Z_95 * error) - 1, *totals)
