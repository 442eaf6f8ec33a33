"""From beliefs to shares: an arm is shown until the evidence that it trails the leader is strong enough."""

import numpy as np

from optimizer.model.evidence import Bools, Evidence, Floats
from optimizer.policies.auto.beliefs import beliefs_of
from optimizer.policies.base import Policy, normalised

# An arm is given up at this log likelihood ratio, plus the slope times the log of how much more the leader has
# been shown. So the bar keeps rising, and no arm is given up for good.
BAR, BAR_SLOPE = -0.4, 0.6
# How sharply an arm's share falls as its evidence passes the bar.
SHARPNESS = 2.1
LEAST_LEAD_IN_EXPOSURE = 2.3
# Impressions whose clicks are awaited count for this much, or a new arm would be flooded until they arrive.
AWAITED_WEIGHT = 0.3
DOUBT_WEIGHT = 0.6
MOST_AGAINST_LEADER = 0.0


class Auto(Policy):
    uses_history = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        beliefs = beliefs_of(evidence)
        awaited = AWAITED_WEIGHT * beliefs.awaited
        self._strength = beliefs.strength
        self._exposure = beliefs.exposure + awaited
        self._known = 1 / (1 / beliefs.compared + DOUBT_WEIGHT * beliefs.doubt * beliefs.strength) + awaited

    def shares(self, eligible: Bools, batch: int) -> Floats:
        strength = self._strength
        best = np.where(eligible, strength, 0).max(-1, keepdims=True)
        leads = eligible & (strength == best)
        lead_in_exposure = (leads * self._exposure).max(-1, keepdims=True) / self._known
        log_lead = np.log(np.maximum(lead_in_exposure, LEAST_LEAD_IN_EXPOSURE))
        trailing = self._known * (best - strength + strength * np.log(strength / best))
        # At the bar, an arm gets traffic in proportion to what it has had.
        log_weight = SHARPNESS * (BAR + BAR_SLOPE * log_lead - trailing) - log_lead
        return normalised(eligible * np.exp(np.clip(np.where(leads, 0, log_weight), -50, MOST_AGAINST_LEADER)))
