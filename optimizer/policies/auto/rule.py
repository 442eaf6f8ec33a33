"""From beliefs to shares: an ad is shown until the evidence that it trails the leader passes a rising bar."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.policies.auto.beliefs import Beliefs
from optimizer.policies.auto.tuning import FITTED, Tuning
from optimizer.policies.base import normalised

# No eligible ad has a share of exactly zero, so a log of the decisions can always be evaluated.
LEAST_LOG_WEIGHT = -50
# How quickly a share falls past the bar. Any large number does as well.
SHARPNESS = 15


def shares_of(beliefs: Beliefs, eligible: Bools, tuning: Tuning = FITTED) -> Floats:
    """`eligible` broadcasts against the beliefs."""
    strength = np.where(eligible, beliefs.log_strength, -1000)
    gap = strength.max(-1, keepdims=True) - strength
    leads = gap == 0
    # Doubt about the leader counts for less, because its own traffic will soon remove it.
    variance = beliefs.variance + tuning.leader_doubt * (leads * beliefs.variance).max(-1, keepdims=True)
    trailing = gap * gap / (2 * variance)
    # More is at stake where the ad is little known and many clicks lie ahead, and less where many ads compete.
    stake = variance * (beliefs.horizon * eligible.sum(-1, keepdims=True) ** -tuning.crowding)
    bar = tuning.bar_slope * np.log(tuning.least_stake + stake) + tuning.bar_offset
    # Promising ads are tested first, so the poor ones meet a strong leader and drop out early. Past the bar,
    # an ad's share falls at once.
    log_weight = np.minimum(-tuning.focus * trailing, SHARPNESS * (bar - trailing)) * ~leads
    return normalised(eligible * np.exp(np.maximum(log_weight, LEAST_LOG_WEIGHT)))
