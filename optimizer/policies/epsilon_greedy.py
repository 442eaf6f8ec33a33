"""The `epsilon-greedy` policy: mostly the best mean so far, and sometimes any arm."""

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import Policy, highest, normalised, untried_first

EPSILON = 0.1


class EpsilonGreedy(Policy):
    spreads_batch = True

    def shares(self, eligible: Bools, batch: int) -> Floats:
        best = normalised(highest(self.evidence.means, eligible))
        mixed = EPSILON * normalised(eligible) + (1 - EPSILON) * best
        return untried_first(mixed, self.evidence, eligible, batch)
