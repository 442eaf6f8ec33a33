"""How much a click's value adds to the noise."""

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.evidence import Evidence

# Until an arm has a few clicks, allow that one of them may be worth this many typical clicks.
UNSEEN_VALUE = 30.0


def dispersion(evidence: Evidence) -> Floats:
    """Each arm's variance of reward over its mean. Reward divided by this scatters like a count.

    It is in the unit of the reward, so what is built on it is the same in cents and in dollars.
    """
    reward, squares = np.maximum(evidence.reward, 0), evidence.reward_squares
    if not evidence.valued:
        miss_rate = 1 - reward.sum(-1, keepdims=True) / (evidence.impressions.sum(-1, keepdims=True) + 2)
        return np.full_like(reward, np.maximum(miss_rate, 0.05))
    total = reward.sum(-1, keepdims=True)
    typical = np.where(total > 0, total / np.maximum(evidence.clicks.sum(-1, keepdims=True), 1), 1)
    own = np.divide(squares, reward, out=np.zeros_like(reward), where=reward > 0)
    scatter = np.maximum(own - reward / (evidence.impressions + 1), 0)
    spread: Floats = scatter + UNSEEN_VALUE * typical / (evidence.clicks + 1) ** 2
    return spread
