"""A Kalman filter for Poisson counts, which follows each ad's log rate through the periods.

From one period to the next, each log rate takes a random step of its own, and all take one more together.
The filter runs under several hypotheses about those steps at once, and scores how well each predicts the clicks.
A full covariance matrix would cost arms³, so it keeps a variance for each ad and one factor that all ads share.
"""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats

# The overall rate is known from the totals to about this variance, before any period is read.
FIRST_SHARED_VARIANCE = 0.5
# In the average that ads are compared with, those known better than this variance all weigh about the same.
WELL_KNOWN = 0.02


class Motion(NamedTuple):
    """What happens to the log rates before each period, as (periods, arms or 1, hypotheses, runs)."""

    fall: Floats
    own_variance: Floats
    common_variance: Floats


class Track(NamedTuple):
    """The state after the last period, as (arms, hypotheses, runs)."""

    log_rate: Floats
    variance: Floats  # of the log rate against the other ads: what they all share is left out
    log_likelihood: Floats  # (hypotheses, runs)


def track(clicks: Floats, exposure: Floats, motion: Motion, prior_clicks: Floats) -> Track:
    """An ad's log rate is `log_rate` + `loading` × the shared factor + a part of its own, which is Gamma."""
    log_rate = np.zeros(motion.own_variance.shape[1:])
    own, loading = log_rate + 1 / prior_clicks, log_rate + 1
    shared, log_likelihood = log_rate[0] + FIRST_SHARED_VARIANCE, log_rate[0].copy()
    for seen, exposed, fall, own_step, common_step in zip(
        clicks[:, :, None], exposure[:, :, None], *motion, strict=True
    ):
        # Predict. The common step and the old shared factor make the new one, and the rest goes to each ad.
        usual = weighted_mean(loading, own)
        apart, carried = loading - usual, usual * shared
        combined = usual * carried + common_step[0] + 1e-12
        own = own + own_step + apart * apart * (shared * common_step[0] / combined)
        loading, log_rate = 1 + apart * (carried / combined), log_rate - fall

        # Update the shared factor, by one Newton step.
        known = 1 / own
        now_known, expected = known + seen, exposed * np.exp(log_rate)
        score = known * np.log(now_known / (known + expected))
        # Close to the logarithmic mean of the two, which makes the step right even for a large change.
        middle = (seen + expected + 4 * np.sqrt(seen * expected)) / 6
        information = known * middle / (known + middle)
        shared = 1 / (1 / combined + (loading * loading * information).sum(0))
        shift = shared * (loading * score).sum(0)
        log_rate += loading * shift

        # Update each ad, by the Gamma-Poisson rule. Its likelihood is negative binomial, with Stirling's formula.
        gain = np.log(now_known / (known + exposed * np.exp(log_rate)))
        kept = known / now_known
        log_likelihood += (seen * log_rate + now_known * gain + np.log(kept) / 2).sum(0)
        log_likelihood += (np.log(shared / combined) - shift * shift / combined) / 2
        log_rate += gain
        own, loading = 1 / now_known, loading * (1 - information / known)
    return Track(log_rate, own + (loading - weighted_mean(loading, own)) ** 2 * shared, log_likelihood)


def weighted_mean(values: Floats, variance: Floats) -> Floats:
    """Over the ads, with little weight on those that are hardly known."""
    weights = 1 / (variance + WELL_KNOWN)
    mean: Floats = (weights * values).sum(0) / weights.sum(0)
    return mean
