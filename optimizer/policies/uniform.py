"""The `random` policy: an even split, as in an A/B test."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import Policy, normalised


class Uniform(Policy):
    def shares(self, eligible: Bools, batch: int) -> Floats:
        return normalised(eligible * np.ones_like(self.evidence.impressions))
