"""Where a click rate took a sudden step, and whether it was one ad's or that of all ads together.

While one ad has nearly all the traffic, the two look alike. Both then keep some probability, which makes the
leader's strength uncertain. That sends traffic to its rivals, and their clicks settle it.
"""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats
from optimizer.policies.auto.periods import Periods
from optimizer.policies.auto.tuning import Tuning

# A step is judged from this many periods on each side. It also shows at the edges this near, so they compete.
WINDOW, NEAR = 6, 2
STEP_VARIANCE = 0.8  # of a step in the log rate
# The odds that an ad steps while all rates move, as a part of the odds that it steps at all.
HIDDEN_STEP_PART = 0.5


class Steps(NamedTuple):
    """The expected square of a step in the log rate at the start of each period."""

    own: Floats  # (periods, arms, runs)
    common: Floats  # (periods, 1, runs)


class Step(NamedTuple):
    """A possible step at the start of each period."""

    log_odds: Floats  # against there being none
    square: Floats  # its expected square, if there is one


def steps_in(periods: Periods, tuning: Tuning) -> Steps:
    if len(periods.clicks) == 1:
        return Steps(0 * periods.clicks, 0 * periods.gaps)
    own_odds, common_odds = tuning.own_steps * periods.age(tuning) * periods.gaps, tuning.common_steps * periods.gaps
    score, information = _contrast(periods.clicks, periods.exposure)
    own = _weighed(score, information, own_odds)
    common = _weighed(score.sum(1, keepdims=True), information.sum(1, keepdims=True), common_odds)
    # An ad may also step while all rates move. That shows only against the ads that ran beside it.
    score, information = _contrast(periods.clicks, periods.levelled)
    of_others = 1 - information / (information.sum(1, keepdims=True) + 1e-12)
    relative = _weighed(score, information * of_others, own_odds * HIDDEN_STEP_PART)
    remote = np.minimum((periods.all_clicks + 1) / tuning.wary_clicks, 1) ** 2
    return Steps(
        own=np.maximum(_expected_square(own, common.log_odds, remote), _expected_square(relative, -np.inf, remote)),
        common=_expected_square(common, own.log_odds.max(1, keepdims=True), remote),
    )


def _weighed(score: Floats, information: Floats, prior_odds: Floats) -> Step:
    variance = 1 / (information + 1 / STEP_VARIANCE)
    size = score * variance
    return Step(score * size / 2 + np.log(prior_odds * np.sqrt(variance / STEP_VARIANCE) + 1e-30), size**2 + variance)


def _expected_square(step: Step, other_cause: Floats | float, remote: Floats) -> Floats:
    """A step competes with no step, with the other cause, and with both causes at the edges nearby."""
    either = np.logaddexp(step.log_odds, other_cause)
    anything = np.logaddexp(either, 0)
    for distance in range(1, NEAR + 1):
        anything[distance:] = np.logaddexp(anything[distance:], either[:-distance])
        anything[:-distance] = np.logaddexp(anything[:-distance], either[distance:])
    chance = np.exp(step.log_odds - anything)
    # A remote chance of a step is what sends a little traffic to ads that were given up. In a very large experiment
    # that would cost many clicks, so there it counts for less.
    square: Floats = chance * np.minimum(chance / remote, 1) * step.square
    return square


def _contrast(clicks: Floats, exposure: Floats) -> tuple[Floats, Floats]:
    """For each edge and ad: the clicks after it beyond what no step would give, and the variance of that."""
    ahead = np.arange(len(clicks)) - np.arange(len(clicks))[:, None]
    windows = np.array([(ahead < 0) & (ahead >= -WINDOW), (ahead >= 0) & (ahead < WINDOW)], np.float64)
    clicks, exposure = (np.tensordot(windows, counts, 1) for counts in (clicks, exposure))
    expected = exposure * (clicks.sum(0) / (exposure.sum(0) + 1e-12))
    # Taken halfway between what came and what was expected, score ÷ information is close to the log ratio.
    before, after = (clicks + expected) / 2
    return clicks[1] - expected[1], before * after / (before + after + 1e-12)
