"""The chance that each ad is the best, when ads have run in audiences and slots of unequal worth."""

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.counts.cells import Cells
from optimizer.counts.evidence import Evidence
from optimizer.policies.context.levels import fit_levels
from optimizer.policies.context.margins import Margins

DRAWS = 1000


class PlacedOdds:
    """Doubt about a placement's level moves all its ads together, so the posterior is sampled and not integrated.

    The shares are the sample's own frequencies, so they are the true probabilities of the draw. Each refit takes
    a new sample, so no ad is left out for good.
    """

    def __init__(self, evidence: Evidence, cells: Cells) -> None:
        margins = Margins(evidence, cells)
        shown, hits, *_ = margins.of_placements()
        level, _, sway = fit_levels(hits, shown * margins.due_each)
        rng = np.random.default_rng(abs(int(evidence.impressions.sum())))
        # As with Beta(1, 1), each ad starts from one hit in two impressions.
        due = (level @ shown / max(level @ shown.sum(1), 1e-9) * shown.sum() + 2) * margins.due_each
        own = rng.gamma(hits.sum(0) + 1, 1 / due, (DRAWS, len(due)))
        self._order = np.argsort(-own * np.exp(rng.standard_normal((DRAWS, len(level))) @ sway.T))
        self._ranks = np.argsort(self._order).T.astype(np.int16, order="C")
        self._draws = np.arange(DRAWS)

    def among(self, eligible: Bools) -> Floats:
        arms = len(self._ranks)
        winners = (self._order[self._draws, self._ranks[row].min(0)] for row in eligible.reshape(-1, arms))
        return np.array([np.bincount(best, minlength=arms) for best in winners]).reshape(eligible.shape) / DRAWS
