"""How good each ad is right now, and how sure that is: an average over hypotheses about how rates move."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.policies.auto.periods import Periods, periods_of
from optimizer.policies.auto.steps import steps_in
from optimizer.policies.auto.tracking import Motion, track, weighted_mean
from optimizer.policies.auto.tuning import FITTED, Tuning

# Each hypothesis gives the variance that drift has added to an ad's log rate over the experiment's life, the same
# for the swing of all ads together, and whether ads wear out as they are shown.
DRIFT, SWING, WEARS = np.array([(0, 0, 0), (0.15, 0, 0), (0, 3, 0), (0.01, 0.01, 1), (0.01, 3, 1)]).T[..., None]
# Bounds on the variance of strength between ads.
LEAST_SPREAD, MOST_SPREAD = 1 / 18, 1.0


class Beliefs(NamedTuple):
    """Arrays of (..., arms). Strength is an ad's reward per impression now, relative to that of a usual ad."""

    log_strength: Floats
    variance: Floats  # of `log_strength`
    horizon: Floats  # (..., 1): the clicks that the experiment is expected to last

    def shifted(self, log_lift: Floats, variance: Floats) -> Beliefs:
        """For visitors to whom each ad appeals more or less than usual, by a lift that is itself uncertain."""
        return self._replace(log_strength=self.log_strength + log_lift, variance=self.variance + variance)

    def among(self, columns: Ints) -> Beliefs:
        """For a short list of ads in each row."""
        return self._replace(log_strength=self.log_strength[columns], variance=self.variance[columns])


def beliefs_of(evidence: Evidence, tuning: Tuning = FITTED) -> Beliefs:
    periods = periods_of(evidence)
    motion, prior_clicks = _motion(periods, tuning), _prior_clicks(periods, tuning)
    log_rate, variance, log_likelihood = track(periods.clicks, periods.exposure, motion, prior_clicks)
    odds = np.where(WEARS, tuning.wear_odds, np.where(DRIFT, tuning.drift_odds, 1))
    weight = odds * np.exp(log_likelihood - log_likelihood.max(0))
    weight /= weight.sum(0)

    def averaged(by_hypothesis: Floats) -> Floats:
        average: Floats = (weight * by_hypothesis).sum(-2)
        return average

    # Hypotheses that disagree about an ad add to its variance. That they disagree about the overall rate does not.
    relative = log_rate - weighted_mean(log_rate, averaged(variance)[:, None])
    log_strength = averaged(relative)
    variance = averaged(variance + (relative - log_strength[:, None]) ** 2)
    variance = 1 / (1 / variance + tuning.awaited_weight * periods.awaited * np.exp(averaged(log_rate)))
    horizon = periods.all_clicks + tuning.clicks_ahead
    runs = evidence.impressions.shape[:-1]
    return Beliefs(*(by_arm.T.reshape(*runs, -1) for by_arm in (log_strength, variance, horizon)))


def _prior_clicks(periods: Periods, tuning: Tuning) -> Floats:
    """The weight of the belief that an ad is like the others. The more alike they have been, the greater it is."""
    clicks, exposure = periods.clicks.sum(0), periods.levelled.sum(0)
    # With these weights each well-known ad counts once, so the leader's traffic does not make it the norm.
    weight = 1 / (exposure + tuning.prior_clicks)
    expected = exposure * ((clicks * weight).sum(0) + 1) / ((exposure * weight).sum(0) + 1)
    weight = (expected + tuning.prior_clicks) ** -2
    squared_error = (clicks - expected) ** 2
    excess = squared_error - expected
    beyond_chance, known_ads = (weight * excess).sum(0), (weight * expected**2).sum(0)
    spread = (tuning.prior_ads / tuning.prior_clicks + beyond_chance) / (tuning.prior_ads + known_ads)
    prior: Floats = 1 / np.clip(spread, LEAST_SPREAD, MOST_SPREAD)
    return prior


def _motion(periods: Periods, tuning: Tuning) -> Motion:
    steps, gaps = steps_in(periods, tuning), periods.gaps[:, :, None]
    worn = periods.shown.cumsum(0) - periods.shown / 2
    fall = _wear(periods, worn) * np.diff(worn, axis=0, prepend=0)
    # An ad that has not run yet has had no time to drift.
    started = (worn > periods.shown / 2)[:, :, None]
    return Motion(
        fall[:, :, None] * WEARS,
        started * (steps.own[:, :, None] + gaps * (periods.age(tuning) * DRIFT)),
        steps.common[:, :, None] + gaps * SWING,
    )


def _wear(periods: Periods, worn: Floats) -> Floats:
    """If ads wear out, how fast: the slope of each ad's log rate against its own impressions, pooled over ads."""
    expected = periods.exposure * (periods.clicks.sum(0) / (periods.exposure.sum(0) + 1e-12))
    older = worn - (expected * worn).sum(0) / (expected.sum(0) + 1e-12)
    slope = (periods.clicks * older).sum((0, 1)) / ((expected * older**2).sum((0, 1)) + 0.1)
    wear: Floats = np.maximum(-slope, 0)
    return wear
