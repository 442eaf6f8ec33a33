"""Inverse propensity estimates of the reward per impression, with intervals and the limits of trust."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri

from optimizer.arrays import Floats, Ints

LEAST_SAMPLES = 100
LEAST_CLICKS = 10
# An ad's weights should add up to how often the policy would show it. A gap this many errors wide is real.
GAP_ERRORS = 5
# Rounded probabilities alone can open a gap of this share.
GAP_SLACK = 0.02
TAIL = 0.025


class Sums(NamedTuple):
    """For each ad, over the rows that showed it, where w is a row's weight and r its reward.

    One user's views of an ad are added up before they are squared, since they are not independent.
    """

    w: Floats
    wr: Floats
    ww: Floats
    wwr: Floats
    wwrr: Floats

    def of_arm(self, arm: int) -> Sums:
        return Sums(*(column[arm : arm + 1] for column in self))


@dataclass(frozen=True)
class Background:
    """What the log as a whole says, whichever policy is judged."""

    rows: int
    click_rate: float
    # The size of a typical click's value, or None where the reward is the click itself.
    click_value: float | None


class Estimate(NamedTuple):
    ips: float | None
    snips: float | None
    low: float | None
    high: float | None
    effective_samples: float
    # Why it can't be relied on, if so.
    reason: str | None


def sums_by_arm(weights: Floats, rewards: Floats, arms: Ints, arm_count: int, users: Ints | None) -> Sums:
    earned = weights * rewards
    if users is not None:
        pairs, pair_of_row = np.unique(users * arm_count + arms, return_inverse=True)
        arms = pairs % arm_count
        weights, earned = (np.bincount(pair_of_row, terms).astype(np.float64) for terms in (weights, earned))

    def total(terms: Floats) -> Floats:
        return np.bincount(arms, terms, arm_count).astype(np.float64)

    return Sums(total(weights), total(earned), total(weights**2), total(weights * earned), total(earned**2))


def no_estimate(reason: str) -> Estimate:
    return Estimate(None, None, None, None, 0.0, reason)


def estimate(sums: Sums, wanted: Floats, background: Background) -> Estimate:
    """`wanted` is how often the policy would have shown each of the ads in `sums`."""
    w, wr, ww, wwr, wwrr = (float(column.sum()) for column in sums)
    if not ww:
        return no_estimate("the log never showed what it would")
    mean, samples = wr / w, w**2 / ww
    variance = max(wwrr - 2 * mean * wwr + mean**2 * ww, 0) / w**2
    if background.click_value is None:
        low, high = _rate_interval(min(mean, 1), variance, samples)
    else:
        low, high = _value_interval(mean, variance, samples, background.click_value)
    gaps = np.where(abs(wanted - sums.w) > GAP_ERRORS * np.sqrt(sums.ww), wanted - sums.w, 0) / background.rows
    unseen, surplus = float(gaps[gaps > 0].sum()), float(-gaps[gaps < 0].sum())
    if unseen > GAP_SLACK:
        # What the log never showed might have earned nothing, or a click every time.
        most = 1.0 if background.click_value is None else background.click_value
        low, high = low * (1 - unseen), high + unseen * max(most - high, 0)
    return Estimate(wr / background.rows, mean, low, high, samples, _doubt(samples, unseen, surplus, background))


def _rate_interval(rate: float, variance: float, samples: float) -> tuple[float, float]:
    """Clopper-Pearson at the effective size: a normal interval is too short when heavy rows lack clicks."""
    if variance > 0 and 0 < rate < 1:
        samples = min(samples, rate * (1 - rate) / variance)
    hits, misses = rate * samples, (1 - rate) * samples
    low = betaincinv(hits, misses + 1, TAIL) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if misses > 0 else 1
    return float(low), float(high)


def _value_interval(mean: float, variance: float, samples: float, click_value: float) -> tuple[float, float]:
    """The same for money: a gamma interval, in units of what one more click would add."""
    if mean < 0:
        # Refunds outweigh the sales, which no gamma distribution allows.
        margin = float(-ndtri(TAIL) * np.sqrt(variance))
        return mean - margin, mean + margin
    unit = max(variance / mean if mean else 0, (click_value - mean) / samples)
    if unit <= 0:
        return mean, mean
    low = gammaincinv(mean / unit, TAIL) if mean else 0
    return float(unit * low), float(unit * gammaincinv(mean / unit + 1, 1 - TAIL))


def _doubt(samples: float, unseen: float, surplus: float, background: Background) -> str | None:
    if samples < LEAST_SAMPLES:
        return "too few effective samples"
    if unseen > GAP_SLACK:
        return "the log seldom or never showed some of what it would"
    if surplus > GAP_SLACK:
        return "ads were shown more often than their probabilities allow"
    # By the whole log's rate: judging by a policy's own clicks would keep only the lucky ones.
    if samples * background.click_rate < LEAST_CLICKS:
        return "too few clicks"
    return None
