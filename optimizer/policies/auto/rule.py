"""From beliefs to shares: an ad is shown until the evidence that it trails the leader passes two bars."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.policies.auto.beliefs import Beliefs
from optimizer.policies.auto.tuning import FITTED, Tuning
from optimizer.policies.base import normalised

# No eligible ad has a share of exactly zero, so a log of the decisions can always be evaluated.
LEAST_LOG_WEIGHT = -50
# How quickly a share falls past the bars. Any large number does as well.
SHARPNESS = 20


def shares_of(beliefs: Beliefs, eligible: Bools, tuning: Tuning = FITTED) -> Floats:
    """`eligible` broadcasts against the beliefs."""
    strength, variance = np.where(eligible, beliefs.log_strength, -1000), beliefs.variance
    gap, crowd = strength.max(-1, keepdims=True) - strength, np.log(eligible.sum(-1, keepdims=True))
    # Both are log likelihood ratios: against the ad being as good as the leader, and against its being clearly better.
    trailing, not_better = gap * gap / (2 * variance), (gap + tuning.clear_lead) ** 2 / (2 * variance)
    # More is at stake where the ad is little known and many clicks lie ahead, and less where many ads compete.
    stake = np.log(variance * beliefs.horizon) - tuning.crowding * crowd
    # The first bar keeps the mean loss low. The second keeps a bad start from hiding the best ad.
    unproven = np.maximum(
        tuning.bar_slope * stake + tuning.bar_offset - trailing, tuning.safety_bar - crowd - not_better
    )
    # Promising ads are tested first, so the poor ones meet a strong leader and drop out early.
    priority = np.maximum(-tuning.focus * trailing, np.log(tuning.trickle) - crowd)
    log_weight = np.minimum(priority, SHARPNESS * unproven) * (gap > 0)
    return normalised(eligible * np.exp(np.maximum(log_weight, LEAST_LOG_WEIGHT)))
