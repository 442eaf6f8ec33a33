"""From beliefs to shares: an arm is shown until the evidence that it trails the leader is strong enough."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.counts.evidence import Evidence
from optimizer.policies.auto.fit import beliefs_of
from optimizer.policies.base import Policy, highest, normalised

# An arm is given up at this log likelihood ratio, plus the slope times the log of how much more the leader has
# been shown. So the bar keeps rising, and no arm is given up for good.
BAR, BAR_SLOPE = -0.4, 0.62
# Even a close rival, shown as often as the leader, must trail by something.
LEAST_LEAD_IN_EXPOSURE = 6.0
# How sharply an arm's share falls as its evidence passes the bar.
SHARPNESS = 2.5
# Impressions whose clicks are awaited count for this much, or a new arm would be flooded until they arrive.
AWAITED_WEIGHT = 0.35
# Doubt about a change makes an arm less well known, and costs the leader this many times as much of its traffic.
DOUBT_WEIGHT, CHECK_ON_LEADER = 0.45, 6.0
# Steady traffic leaves this much doubt, which is not worth a check.
USUAL_DOUBT = 0.002


class Auto(Policy):
    uses_history = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        beliefs = beliefs_of(evidence)
        awaited = AWAITED_WEIGHT * beliefs.awaited
        self._strength, self._doubt = beliefs.strength.astype(np.float64), beliefs.doubt
        self._exposure = beliefs.exposure + awaited
        self._known = 1 / (1 / beliefs.compared + DOUBT_WEIGHT * beliefs.doubt * beliefs.strength) + awaited

    def shares(self, eligible: Bools, batch: int) -> Floats:
        """Where the leader may have worn out, part of the traffic goes as if it were gone."""
        leads = highest(self._strength, eligible)
        rivals = eligible & ~leads
        rivals |= eligible & ~rivals.any(-1, keepdims=True)
        check = np.clip(CHECK_ON_LEADER * ((leads * self._doubt).max(-1, keepdims=True) - USUAL_DOUBT), 0, 0.5)
        mixed: Floats = (1 - check) * self._chasing(eligible) + check * self._chasing(rivals)
        return mixed

    def _chasing(self, eligible: Bools) -> Floats:
        strength, leads = self._strength, highest(self._strength, eligible)
        best = (leads * strength).max(-1, keepdims=True)
        lead_in_exposure = (leads * self._exposure).max(-1, keepdims=True) / self._known
        log_lead = np.log(np.maximum(lead_in_exposure, LEAST_LEAD_IN_EXPOSURE))
        trailing = self._known * (best - strength + strength * np.log(strength / best))
        # At the bar, an arm gets traffic in proportion to what it has had.
        log_weight = SHARPNESS * (BAR + BAR_SLOPE * log_lead - trailing) - log_lead
        return normalised(eligible * np.exp(np.clip(log_weight * ~leads, -50, 0)))
