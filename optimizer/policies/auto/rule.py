"""From beliefs to shares: an ad is shown until the evidence that it trails the leader passes a rising bar."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.policies.auto.beliefs import Beliefs
from optimizer.policies.auto.tuning import FITTED, Tuning
from optimizer.policies.base import normalised


def shares_of(beliefs: Beliefs, eligible: Bools, tuning: Tuning = FITTED) -> Floats:
    """`eligible` broadcasts against the beliefs."""
    strength = np.where(eligible, beliefs.log_strength, -100)
    gap = strength.max(-1, keepdims=True) - strength
    leads = gap == 0
    variance = beliefs.variance + (leads * beliefs.variance).max(-1, keepdims=True)
    trailing = (np.expm1(gap) - gap) / variance
    horizon = beliefs.horizon * eligible.sum(-1, keepdims=True) ** -tuning.crowding
    log_lead = np.log(tuning.least_lead + horizon * variance)
    log_weight = tuning.sharpness * (tuning.bar_slope * log_lead - tuning.bar_offset - trailing) - log_lead
    return normalised(eligible * np.exp(np.maximum(np.minimum(log_weight, 0) * ~leads, -50)))
