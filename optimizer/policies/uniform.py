"""The `random` policy: an even split, as in an A/B test."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import Policy, normalised


class Uniform(Policy):
    """Every eligible ad gets the same share. It has no parameters. See Kohavi, Tang and Xu, "Trustworthy Online
    Controlled Experiments" (2020).

    >>> from optimizer.counts.evidence import Evidence
    >>> evidence = Evidence.of_clicks([1000, 1000], [20, 30])
    >>> Uniform(evidence).shares(np.array([True, True]), 1).round(2).tolist()
    [0.5, 0.5]
    """

    def shares(self, eligible: Bools, batch: int) -> Floats:
        return normalised(eligible * np.ones_like(self.evidence.impressions))
