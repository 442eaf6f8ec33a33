"""What every policy offers, and the pieces that several share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.policies.draw import count_spread


class Policy(ABC):
    """Build it once for given evidence, then ask for shares as often as needed."""

    uses_history: ClassVar[bool] = False
    # Shares depend on `pending` and `batch`: build it anew for each batch, and draw with `draw_spread`.
    spreads_batch: ClassVar[bool] = False

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    @property
    def uses_cells(self) -> bool:
        """Whether `shares_for` depends on its cells. It may turn true as the evidence grows."""
        return False

    @abstractmethod
    def shares(self, eligible: Bools, batch: int) -> Floats:
        """Each arm's probability in the next `batch` decisions.

        `eligible` is (..., arms), broadcasts against the evidence, and has a True in every row.
        Rows of the result sum to 1, and are exactly zero for arms that aren't eligible.
        """

    def shares_for(self, eligible: Bools, batch: int, cells: NDArray[np.void] | None = None) -> Floats:
        """The same for particular visitors: `eligible` is (requests, arms), and `cells` has a CELL for each request."""
        return self.shares(eligible, batch)

    def shares_among(self, columns: Ints, eligible: Bools, batch: int, cells: NDArray[np.void] | None = None) -> Floats:
        """`shares_for` on short lists. `columns` is (requests, places), and `eligible` is False on their padding."""
        requests = np.arange(len(columns))[:, None]
        dense = np.zeros((len(columns), self.evidence.impressions.shape[-1]), np.bool_)
        dense[eligible.nonzero()[0], columns[eligible]] = True
        return self.shares_for(dense, batch, cells)[requests, columns] * eligible

    def allocate(self, eligible: Bools, batch: int, rng: np.random.Generator) -> Ints:
        """How often each arm is drawn in a batch: all that the simulator needs."""
        shares = self.shares(eligible, batch)
        return count_spread(shares, batch, rng) if self.spreads_batch else rng.multinomial(batch, shares)


def normalised(weights: Floats | Bools) -> Floats:
    shares: Floats = weights / weights.sum(-1, keepdims=True)
    return shares


def highest(scores: Floats, among: Bools) -> Bools:
    """Which of the arms in `among` have the top score."""
    scores = np.where(among, scores, -np.inf)
    top: Bools = scores == scores.max(-1, keepdims=True)
    return top


def untried_first(shares: Floats, evidence: Evidence, eligible: Bools, batch: int) -> Floats:
    """Give each arm that was never chosen one place in the batch, and the other places by `shares`."""
    untried = eligible & (evidence.impressions + evidence.pending == 0)
    count = untried.sum(-1, keepdims=True)
    places = np.maximum(count, batch)
    mixed: Floats = (untried + shares * (places - count)) / places
    return mixed
