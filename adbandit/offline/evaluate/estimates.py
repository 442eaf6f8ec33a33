"""Inverse propensity estimates of the reward per impression, with intervals and the limits of trust."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv

from optimizer.model.evidence import Floats, Ints

LEAST_SAMPLES = 100
LEAST_CLICKS = 10
# Weights average 1 if the log could show all that the policy would. The slack is for rounded probabilities.
COVERAGE_ERRORS = 3.5
COVERAGE_SLACK = 0.02
TAIL = 0.025


class Sums(NamedTuple):
    """Over a log's rows, where w is a row's weight and r its reward."""

    w: float
    wr: float
    ww: float
    wwr: float
    wwrr: float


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


def _terms(weights: Floats, rewards: Floats) -> Iterator[Floats]:
    earned = weights * rewards
    yield weights
    yield earned
    yield weights * weights
    yield weights * earned
    yield earned * earned


def sums_of(weights: Floats, rewards: Floats) -> Sums:
    return Sums(*(float(term.sum()) for term in _terms(weights, rewards)))


def sums_by_arm(weights: Floats, rewards: Floats, arms: Ints, arm_count: int) -> list[Sums]:
    columns = [np.bincount(arms, term, arm_count).tolist() for term in _terms(weights, rewards)]
    return [Sums(*sums) for sums in zip(*columns, strict=True)]


def no_estimate(reason: str) -> Estimate:
    return Estimate(None, None, None, None, 0.0, reason)


def estimate(sums: Sums, background: Background) -> Estimate:
    if not sums.ww:
        return no_estimate("the log never showed what it would")
    mean, samples = sums.wr / sums.w, sums.w**2 / sums.ww
    variance = max(sums.wwrr - 2 * mean * sums.wwr + mean**2 * sums.ww, 0) / sums.w**2
    if background.click_value is None:
        low, high = _rate_interval(min(mean, 1), variance, samples)
    else:
        low, high = _value_interval(mean, variance, samples, background.click_value)
    return Estimate(sums.wr / background.rows, mean, low, high, samples, _doubt(sums, samples, background))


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
    unit = max(variance / mean if mean else 0, (click_value - mean) / samples)
    if unit <= 0:
        return mean, mean
    low = gammaincinv(mean / unit, TAIL) if mean else 0
    return float(unit * low), float(unit * gammaincinv(mean / unit + 1, 1 - TAIL))


def _doubt(sums: Sums, samples: float, background: Background) -> str | None:
    coverage, error = sums.w / background.rows, sqrt(sums.ww) / background.rows
    if samples < LEAST_SAMPLES:
        return "too few effective samples"
    if abs(coverage - 1) > COVERAGE_ERRORS * error + COVERAGE_SLACK:
        return f"the log covers {coverage:.0%} of its choices" if coverage < 1 else "probabilities look wrong"
    # By the whole log's rate: judging by a policy's own clicks would keep only the lucky ones.
    if samples * background.click_rate < LEAST_CLICKS:
        return "too few clicks"
    return None
