"""The `ucb` and `ucb1` policies: the arm with the highest upper confidence bound."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.counts.evidence import Evidence
from optimizer.policies.base import Policy

BISECTIONS = 60


class Ucb(Policy):
    """After n rounds, an ad chosen N times scores its mean + sqrt(boldness / N), with a boldness of 1.5 ln(n + 1).

    A batch takes the top scores over N, N + 1, and so on, as if each decision were counted before the next. This is
    `Ucb1` with the smaller bonus that tutorials on the Ads CTR Optimisation data set use.

    >>> evidence = Evidence.of_clicks([1000, 1000], [20, 30])
    >>> Ucb(evidence).shares(np.array([True, True]), 100).round(2).tolist()
    [0.0, 1.0]
    """

    spreads_batch = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._means = evidence.means
        self._chosen = evidence.impressions + evidence.pending
        self._boldness = self.boldness(self._chosen.sum(-1, keepdims=True))
        bonus = np.sqrt(self._boldness / np.maximum(self._chosen, 1))
        self._scores = np.where(self._chosen > 0, self._means + bonus, np.inf)

    @staticmethod
    def boldness(rounds: Floats) -> Floats:
        # The floor keeps the bonus above zero, so that the very first batch is spread too.
        return 1.5 * np.log(np.maximum(rounds + 1, 2))

    def shares(self, eligible: Bools, batch: int) -> Floats:
        if batch > 1:
            return self._places(eligible, batch) / batch
        best = np.where(eligible, self._scores, -np.inf).argmax(-1, keepdims=True)
        return np.asarray(np.arange(eligible.shape[-1]) == best, np.float64)

    def _places(self, eligible: Bools, batch: int) -> Floats:
        """Bisect for the score that `batch` candidates exceed, which costs the same for any batch."""
        low = np.where(eligible, self._means, -np.inf).max(-1, keepdims=True)
        high = low + 2 * np.sqrt(self._boldness)
        too_many = self._scores_above(low, eligible, batch)
        fitting = np.zeros_like(too_many)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            places = self._scores_above(middle, eligible, batch)
            fits = places.sum(-1, keepdims=True) <= batch
            low, high = np.where(fits, low, middle), np.where(fits, middle, high)
            fitting, too_many = np.where(fits, places, fitting), np.where(fits, too_many, places)
            if (fitting.sum(-1) == batch).all():
                break
        tied = too_many - fitting
        left = batch - fitting.sum(-1, keepdims=True)
        settled: Floats = fitting + np.clip(left - (tied.cumsum(-1) - tied), 0, tied)
        return settled

    def _scores_above(self, level: Floats, eligible: Bools, batch: int) -> Floats:
        gap = np.maximum(level - self._means, 1e-100)
        places: Floats = np.ceil(self._boldness / gap**2) - self._chosen
        return np.minimum(np.maximum(places, 0), batch) * eligible


class Ucb1(Ucb):
    """The same with a boldness of 2 ln n: Auer, Cesa-Bianchi and Fischer, "Finite-time Analysis of the Multiarmed
    Bandit Problem" (Machine Learning, 2002).

    >>> evidence = Evidence.of_clicks([1000, 1000], [20, 30])
    >>> Ucb1(evidence).shares(np.array([True, True]), 100).round(2).tolist()
    [0.0, 1.0]
    """

    @staticmethod
    def boldness(rounds: Floats) -> Floats:
        return 2 * np.log(np.maximum(rounds, 2))
