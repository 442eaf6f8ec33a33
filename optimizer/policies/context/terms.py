"""What one feature does to the ads' rates, given all else.

    hits[value, ad] ~ Poisson(due[value, ad] × strength[ad] × level[value] × lift[value, ad])

Levels and lifts have Gamma priors around 1. How wide those are is unknown, so several hypotheses are fitted at
once, and averaged by their marginal likelihood (the Laplace approximation: Kass and Raftery, "Bayes Factors", 1995).
"""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats

# An ad starts as if it had had this many hits at the typical ad's rate.
AD_PRIOR = 4.5
NEWTON_STEPS, DAMPING = 3, 0.7
NEXT_TO_NONE = 1e-3


class Hypotheses(NamedTuple):
    """For each: how far levels and lifts stray from 1, as standard deviations, and its prior chance."""

    level: tuple[float, ...]
    lift: tuple[float, ...]
    prior: tuple[float, ...]


class Term(NamedTuple):
    """Tables have a row for each value and a last one for values without counts, and a column for each ad."""

    log_level: Floats  # a single column
    log_lift: Floats
    variance: Floats  # what the term adds to the variance of an ad's log strength for that value
    moves_ranking: float  # the chance that there are lifts at all


def fit_term(hits: Floats, due: Floats, strength: Floats, hypotheses: Hypotheses) -> tuple[Term, Floats]:
    """Returns the ads' strengths too, improved from the given ones. Inside, the first axis is the hypothesis."""
    hits, due = (np.vstack((table, np.zeros(len(strength)))) for table in (hits, due))
    level_prior = np.maximum(hypotheses.level, NEXT_TO_NONE)[:, None, None] ** -2
    lift_variance = np.maximum(hypotheses.lift, NEXT_TO_NONE)[:, None, None] ** 2
    typical = typical_strength(hits.sum(0), due.sum(0))
    strength, level = strength[None, None], np.ones_like(level_prior)
    for step in range(NEWTON_STEPS + 1):
        # With the lift integrated out, an entry tells about its level and strength less than its hits suggest.
        base = due * strength
        weight = 1 / (1 + lift_variance * base * level)
        seen, expected = weight * hits, weight * base
        value_precision = level_prior + _by_value(seen)
        level = value_precision / (level_prior + _by_value(expected))
        expected *= level
        ad_precision = _by_ad(expected) + AD_PRIOR * strength / typical
        # An ad that has a value to itself can't be told from that value's level.
        compared = np.maximum(ad_precision - _by_ad(expected * expected / value_precision), 0.02 * ad_precision)
        if step < NEWTON_STEPS:
            change = np.log((_by_ad(seen) + AD_PRIOR) / ad_precision) * ad_precision / compared
            strength = strength * np.exp(DAMPING * np.minimum(np.maximum(change, -1), 1))

    mean, log_level, log_strength = base * level, np.log(level), np.log(strength)
    log_shape = np.log1p(lift_variance * hits)
    log_lift = log_shape - np.log1p(lift_variance * mean)
    log_evidence = (
        ((hits + 1 / lift_variance) * log_lift + hits * (log_level + log_strength) - log_shape / 2).sum((1, 2))
        + (level_prior * (log_level + 1 - level) + np.log(level_prior / value_precision) / 2).sum((1, 2))
        + (AD_PRIOR * (log_strength - strength / typical) - np.log(compared) / 2).sum((1, 2))
    )
    chance = hypotheses.prior * np.exp(log_evidence - log_evidence.max())
    chance /= chance.sum()

    def averaged(tables: Floats) -> Floats:
        average: Floats = (chance @ tables.reshape(len(chance), -1)).reshape(tables.shape[1:])
        return average

    # What moves all ads alike is no doubt about their ranking, so each is measured against the value's traffic.
    each = log_strength + log_lift
    relative = each - _by_value(each * due) / np.maximum(_by_value(due), 1e-9)
    between = (relative - averaged(relative)) ** 2 * (_by_value(due) > 0)
    within = lift_variance * weight + weight * weight / ad_precision - 1 / (AD_PRIOR + _by_ad(mean))
    variance, moves_ranking = averaged(np.maximum(within, 0) + between), float(chance @ (np.array(hypotheses.lift) > 0))
    return Term(averaged(log_level), averaged(log_lift), variance, moves_ranking), np.exp(averaged(log_strength)[0])


def typical_strength(hits: Floats, due: Floats) -> float:
    """Each well-known ad counts once, so that the leader's traffic doesn't make it the norm."""
    weight = 1 / (due + AD_PRIOR)
    return float((hits @ weight + 1) / (due @ weight + 1))


# Matrix products are several times faster than `sum` on tables this small.
def _by_value(tables: Floats) -> Floats:
    sums: Floats = tables @ np.ones((tables.shape[-1], 1))
    return sums


def _by_ad(tables: Floats) -> Floats:
    sums: Floats = np.ones((1, tables.shape[-2])) @ tables
    return sums
