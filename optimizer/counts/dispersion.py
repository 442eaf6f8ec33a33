"""How much noisier a reward is than a count of independent events."""

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.evidence import Evidence

# Until an ad has a few hits, allow that one of them may be worth this many typical hits.
UNSEEN_VALUE = 30.0


def dispersion(evidence: Evidence) -> Floats:
    """Each ad's variance of reward over its mean, if impressions are independent.

    Reward divided by this scatters like a Poisson count. It is in the unit of the reward, so what is built on it
    is the same in cents and in dollars.
    """
    reward, hits = np.maximum(evidence.reward, 0), np.maximum(evidence.hits, 0)
    impressions = np.maximum(evidence.impressions, 0)
    total = reward.sum(-1, keepdims=True)
    if not evidence.valued:
        miss_rate = 1 - total / (impressions.sum(-1, keepdims=True) + 2)
        return np.full_like(reward, np.maximum(miss_rate, 0.05))
    typical = np.where(total > 0, total / np.maximum(hits.sum(-1, keepdims=True), 1), 1)
    own = np.divide(evidence.reward_squares, reward, out=np.zeros_like(reward), where=reward > 0)
    spread: Floats = np.maximum(own - reward / (impressions + 1), 0) + UNSEEN_VALUE * typical / (hits + 1) ** 2
    return spread
