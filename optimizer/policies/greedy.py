"""The `greedy` policy: try each arm once, then stay with the one that looked best. A baseline."""

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import Policy, highest, normalised, untried_first


class Greedy(Policy):
    spreads_batch = True

    def shares(self, eligible: Bools, batch: int) -> Floats:
        most_shown = highest(self.evidence.impressions, eligible)
        chosen = normalised(highest(self.evidence.means, most_shown))
        return untried_first(chosen, self.evidence, eligible, batch)
