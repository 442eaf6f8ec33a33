"""The `epsilon-greedy` policy: mostly the best mean so far, and sometimes any arm."""

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import Policy, highest, normalised, untried_first

EPSILON = 0.1


class EpsilonGreedy(Policy):
    """Each ad once; then EPSILON of the traffic is split evenly, and the rest goes to the best mean.

    Sutton and Barto, "Reinforcement Learning: An Introduction" (2018), section 2.2.

    >>> import numpy as np
    >>> from optimizer.counts.evidence import Evidence
    >>> evidence = Evidence.of_clicks([1000, 1000], [20, 30])
    >>> EpsilonGreedy(evidence).shares(np.array([True, True]), 1).round(2).tolist()
    [0.05, 0.95]
    """

    spreads_batch = True

    def shares(self, eligible: Bools, batch: int) -> Floats:
        best = normalised(highest(self.evidence.means, eligible))
        mixed = EPSILON * normalised(eligible) + (1 - EPSILON) * best
        return untried_first(mixed, self.evidence, eligible, batch)
