"""How much more the bandit earns than the holdout, with an interval that may be looked at any time."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from optimizer.arrays import Floats
from optimizer.counts.counts import Counts
from optimizer.counts.facts import GROUPS
from optimizer.events.visitors import LOTS
from optimizer.experiments.experiment import Experiment
from optimizer.stats.sample import FEW_HITS, rewarded

NoLift = Literal["no_holdout", "no_groups", "lopsided", "too_few"]

ERROR_RATE = 0.05
# The interval is at its tightest around the time that a lift of this size, as a log ratio, can be seen.
USUAL_LIFT = 0.25
# A holdout is lopsided when its share is this many standard errors, and this part of itself, away from the setting.
LOPSIDED_ERRORS, LOPSIDED_PART = 4.5, 0.02
# Servers take a moment to follow a new setting, and decisions made before it are still being shown.
SETTLING_MS = 60_000
_COMPARED = [GROUPS.index("bandit"), GROUPS.index("holdout")]


class Lift(Struct):
    """Reward per impression, bandit ÷ holdout − 1, with a 95% interval. They are None where no lift can be given."""

    estimate: float | None
    low: float | None
    high: float | None
    bandit_impressions: int
    bandit_reward: float
    holdout_impressions: int
    holdout_reward: float


def lift_over_holdout(experiment: Experiment, counts: Counts) -> tuple[Lift | None, NoLift | None]:
    """The comparison, once the holdout has an impression, and the reason if it has no estimate."""
    shown, hits, reward, squares = rewarded(counts.groups.table()[:, :, _COMPARED], experiment.definition.reward)
    impressions, rewards = shown.sum((0, 2)).tolist(), reward.sum((0, 2)).round(6).tolist()
    lift = Lift(None, None, None, int(impressions[0]), rewards[0], int(impressions[1]), rewards[1])
    found, holdout = lift if lift.holdout_impressions else None, experiment.definition.holdout
    if not (holdout or found):
        return None, "no_holdout"
    if not any(impressions) and counts.totals.impressions.any():
        return None, "no_groups"
    # Migrated counts are in no lot and are not checked, since the setting of their time is unknown.
    since = experiment.holdout_since and experiment.holdout_since + SETTLING_MS
    if holdout and _is_lopsided(shown[counts.groups.starts >= since, :, :LOTS], holdout):
        return found, "lopsided"
    weights = _weights(shown.sum(2, keepdims=True))
    weighted = (weights * reward).sum((0, 2))
    if (hits * (weights > 0)).sum((0, 2)).min() < FEW_HITS or weighted.min() <= 0:
        return found, "too_few"
    ratio = float(weighted[0] / weighted[1])
    reach = _reach(
        max(_variance_if_independent(shown, reward, squares, weights), _variance_between_users(shown, reward))
    )
    lift.estimate, lift.low, lift.high = ratio - 1, ratio * math.exp(-reach) - 1, ratio * math.exp(reach) - 1
    return lift, None


def _weights(shown: Floats) -> Floats:
    """Mantel-Haenszel's, with which a holdout that began late is compared only with its own time."""
    weights: Floats = shown.clip(0)[:, ::-1] / np.maximum(shown.clip(0).sum(1, keepdims=True), 1)
    return weights


def _variance_if_independent(shown: Floats, reward: Floats, squares: Floats, weights: Floats) -> float:
    earned = reward.sum((0, 2))
    # A small group may not have had its large orders yet, so both are taken to be as noisy as the noisier.
    dispersion = (squares.sum((0, 2)) / np.maximum(earned, 1e-300) - earned / shown.sum((0, 2))).max()
    return float(((weights**2 * reward).sum((0, 2)) * dispersion / (weights * reward).sum((0, 2)) ** 2).sum())


def _variance_between_users(shown: Floats, reward: Floats) -> float:
    """The jackknife: how far the log ratio moves when each lot of users is left out in turn."""
    shown, reward = (sums.sum(2, keepdims=True) - sums[..., :LOTS] for sums in (shown, reward))
    bandit, holdout = np.log((_weights(shown) * reward).sum(0).clip(1e-12))
    return float((bandit - holdout).var() * (LOTS - 1))


def _reach(variance: float) -> float:
    """Half the width of Robbins's normal-mixture confidence sequence, which holds at all looks together."""
    growth = 1 + USUAL_LIFT**2 / max(variance, 1e-12)
    return min(math.sqrt(variance * growth / (growth - 1) * math.log(growth / ERROR_RATE**2)), 50)


def _is_lopsided(shown: Floats, holdout: float) -> bool:
    """Whether the holdout's share has been off its setting from any period on, by more than its users explain."""
    bandit, held = shown[::-1].cumsum(0).transpose(1, 0, 2)
    surplus, size = held - holdout * (bandit + held), (bandit + held).sum(1)
    usual = holdout * (1 - holdout) * size
    variance = np.maximum(surplus.var(1, ddof=1) * LOTS, usual + 1)
    beyond = np.maximum(LOPSIDED_ERRORS * np.sqrt(variance), LOPSIDED_PART * usual)
    return bool((np.abs(surplus.sum(1)) > beyond).any())
