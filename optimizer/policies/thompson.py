"""The `thompson` policy: each arm with the probability that it is the best."""

from functools import cached_property

import numpy as np

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.policies.base import Policy
from optimizer.policies.context.placed import PlacedOdds
from optimizer.policies.posteriors import posterior_of
from optimizer.policies.quadrature import BestArmOdds, rough_odds


class Thompson(Policy):
    """Thompson, "On the Likelihood that One Unknown Probability Exceeds Another in View of the Evidence of Two
    Samples" (Biometrika, 1933). With audiences or slots, ads are compared only within those. It ignores features.

    >>> shown, clicks = np.array([1000.0, 1000.0]), np.array([20.0, 30.0])
    >>> evidence = Evidence(shown, clicks, clicks, clicks, np.zeros(2), "click")
    >>> Thompson(evidence).shares(np.array([True, True]), 1).round(2).tolist()
    [0.08, 0.92]
    """

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._posterior = posterior_of(evidence)
        cells = evidence.differing_cells
        self._placed = PlacedOdds(evidence, cells) if cells and cells.has_placements else None

    @cached_property
    def _odds(self) -> BestArmOdds:
        return BestArmOdds(self._posterior)

    def shares(self, eligible: Bools, batch: int) -> Floats:
        return (self._placed or self._odds).among(eligible)

    def allocate(self, eligible: Bools, batch: int, rng: np.random.Generator) -> Ints:
        if self._placed:
            return super().allocate(eligible, batch, rng)
        if batch > 20 and batch * eligible.size > 1500:  # beyond which integrating is cheaper than drawing
            return rng.multinomial(batch, rough_odds(self._posterior, eligible))
        best = np.where(eligible[..., None], self._posterior.draw(batch, rng), -1).argmax(-2, keepdims=True)
        counts: Ints = (best == np.arange(eligible.shape[-1])[:, None]).sum(-1)
        return counts
