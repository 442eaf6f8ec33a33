"""How good each ad is right now, and how sure that is."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.policies.auto import fit


class Beliefs(NamedTuple):
    """Arrays of (..., arms). Strength is relative to the average impression."""

    log_strength: Floats
    variance: Floats  # of `log_strength`
    horizon: Floats  # (..., 1): the clicks for which what is learned now will stay of use

    def shifted(self, log_lift: Floats, variance: Floats) -> "Beliefs":
        """For visitors to whom each ad appeals more or less than usual, by a lift that is itself uncertain."""
        return self._replace(log_strength=self.log_strength + log_lift, variance=self.variance + variance)

    def among(self, columns: Ints) -> "Beliefs":
        """For a short list of ads in each row."""
        return self._replace(log_strength=self.log_strength[columns], variance=self.variance[columns])


def beliefs_of(evidence: Evidence) -> Beliefs:
    found = fit.beliefs_of(evidence)
    variance = 1 / (found.compared * found.strength) + found.doubt
    return Beliefs(np.log(found.strength), variance, found.exposure.sum(-1, keepdims=True))
