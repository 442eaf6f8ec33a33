"""From beliefs to shares: an ad is shown until the evidence that it trails the leader is strong enough."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.policies.auto.beliefs import Beliefs
from optimizer.policies.base import highest, normalised


def shares_of(beliefs: Beliefs, eligible: Bools) -> Floats:
    """`eligible` broadcasts against the beliefs."""
    log_strength, variance, horizon = beliefs
    leads = highest(log_strength, eligible)
    gap = np.maximum(np.where(leads, log_strength, -np.inf).max(-1, keepdims=True) - log_strength, 0)
    log_lead = np.log(np.maximum(horizon * variance, 6))
    log_weight = 2.5 * (0.62 * log_lead - 0.4 - (np.expm1(gap) - gap) / variance) - log_lead
    return normalised(eligible * np.exp(np.clip(log_weight * ~leads, -50, 0)))
