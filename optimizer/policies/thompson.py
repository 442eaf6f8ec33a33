"""The `thompson` policy: each arm with the probability that it is the best."""

from functools import cached_property

import numpy as np

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.policies.base import Policy
from optimizer.policies.posteriors import posterior_of
from optimizer.policies.quadrature import BestArmOdds, rough_odds


class Thompson(Policy):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._posterior = posterior_of(evidence)

    @cached_property
    def _odds(self) -> BestArmOdds:
        return BestArmOdds(self._posterior)

    def shares(self, eligible: Bools, batch: int) -> Floats:
        return self._odds.among(eligible)

    def allocate(self, eligible: Bools, batch: int, rng: np.random.Generator) -> Ints:
        if batch > 20 and batch * eligible.size > 1500:  # beyond which integrating is cheaper than drawing
            return rng.multinomial(batch, rough_odds(self._posterior, eligible))
        best = np.where(eligible[..., None], self._posterior.draw(batch, rng), -1).argmax(-2, keepdims=True)
        counts: Ints = (best == np.arange(eligible.shape[-1])[:, None]).sum(-1)
        return counts
