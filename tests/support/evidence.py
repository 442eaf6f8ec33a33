"""Evidence for tests of the policies, from totals or from a timeline."""

from dataclasses import replace

import numpy as np

from optimizer.counts.evidence import Evidence
from optimizer.counts.facts import MICROS, Facts
from optimizer.counts.history import History

MINUTE = 60_000


def totals(impressions, clicks, value=None, pending=0):
    """`value` is what each click of an arm is worth."""
    impressions, clicks = np.array(impressions, float), np.array(clicks, float)
    worth, kind = (1, "click") if value is None else (np.array(value, float), "value")
    return Evidence(impressions, clicks, clicks * worth, clicks * worth**2, 0 * clicks + pending, kind)


def timeline(impressions, rates, value=None, delay_ms=0.0, start=0, rng=None):
    """A row of impressions for each minute. Clicks are the expected ones, fractions too, or are drawn with `rng`."""
    impressions, rates = np.broadcast_arrays(np.array(impressions, float), rates)
    clicks = impressions * rates if rng is None else rng.binomial(impressions.astype(int), rates).astype(float)
    arms = np.arange(impressions.shape[1])
    history = History(len(arms))
    for minute, (shown, clicked) in enumerate(zip(impressions, clicks, strict=True)):
        micros = clicked * (0 if value is None else np.array(value)) * MICROS
        facts = Facts.of(arms, start + minute * MINUTE, delay=delay_ms)
        history.add(facts._replace(impressions=shown, clicks=clicked, micros=micros))
    summed = totals(impressions.sum(0), clicks.sum(0), value)
    return replace(summed, history=history, now=start + len(impressions) * MINUTE)


def everyone(evidence):
    return np.ones(evidence.impressions.shape[-1], bool)


def shares_of(policy, evidence, batch=1):
    return policy(evidence).shares(everyone(evidence), batch)
