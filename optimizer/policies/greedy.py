"""The `greedy` policy: try each arm once, then stay with the one that looked best. A baseline."""

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import Policy, highest, normalised, untried_first


class Greedy(Policy):
    """Explore-then-commit with one try of each ad: Lattimore and Szepesvári, "Bandit Algorithms" (2020), chapter 6.

    It has no parameters. Once an ad has been shown most, it is kept whatever it earns.

    >>> import numpy as np
    >>> from optimizer.counts.evidence import Evidence
    >>> evidence = Evidence.of_clicks([9, 1], [0, 1])
    >>> Greedy(evidence).shares(np.array([True, True]), 1).round(2).tolist()
    [1.0, 0.0]
    """

    spreads_batch = True

    def shares(self, eligible: Bools, batch: int) -> Floats:
        most_shown = highest(self.evidence.impressions, eligible)
        chosen = normalised(highest(self.evidence.means, most_shown))
        return untried_first(chosen, self.evidence, eligible, batch)
