"""The `auto` policy for traffic with audiences, slots or features."""

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.counts.sparse import period_at
from optimizer.policies.auto import Auto, Beliefs, shares_of
from optimizer.policies.context.effects import Effects, fit_effects
from optimizer.policies.context.lifts import Lifts

# What is learned about one value helps fewer visitors than what is learned about an ad, so it earns less exploring.
LIFT_DOUBT = 0.15
# A feature is left out of decisions until its chance of changing the ranking is above its prior. One that does change
# it also moves the leader's own rate, so that soon shows without any exploring.
LEAST_CHANCE = 0.35
TYPICAL_VISITORS = 200


class ContextualAuto(Auto):
    """`Auto`, on exposure from which the mix of visitors is taken out, with each visitor's lifts put back in.

    The model is a hierarchical Poisson regression, as in Agarwal, Agrawal, Khanna and Kota, "Estimating Rates of Rare
    Events with Multiple Hierarchies through Scalable Log-linear Models" (KDD 2010). On plain traffic it is `Auto`.

    >>> from optimizer.counts.counts import Counts
    >>> from optimizer.counts.evidence import evidence_of
    >>> from optimizer.counts.facts import Facts
    >>> from optimizer.events.contexts import context_codes
    >>> from optimizer.events.visitors import CELL
    >>> from optimizer.experiments.experiment import Definition, Experiment
    >>> experiment = Experiment("spring", Definition(arms=("beach", "city"), context=("device",)))
    >>> counts, cells = Counts.of(experiment), np.zeros(4, CELL)
    >>> cells["context"], names = context_codes(experiment, [{"device": "mobile"}, {"device": "desktop"}] * 2)
    >>> counts.cells.name_values(names)
    >>> counts.add(Facts.of([0, 0, 1, 1], cell=cells, impressions=5000, clicks=[200, 50, 50, 200]))
    >>> policy = ContextualAuto(evidence_of(counts, "click", 0))
    >>> policy.shares_for(np.ones((2, 2), bool), 1, cells[:2]).round(1).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    def __init__(self, evidence: Evidence) -> None:
        self._lifts: Lifts | None = None
        self._pair_variance: Floats | None = None
        cells = evidence.differing_cells
        if cells and (cells.has_context or cells.has_placements):
            effects = fit_effects(evidence, cells)
            evidence = _without_mix(evidence, effects)
            if ranking := [effect for effect in effects.features if effect.term.moves_ranking > LEAST_CHANCE]:
                self._lifts = Lifts(ranking, cells)
            self._pair_variance = effects.levels and effects.levels.pair_variance()
        super().__init__(evidence)

    @property
    def uses_cells(self) -> bool:
        return self._lifts is not None

    def shares(self, eligible: Bools, batch: int) -> Floats:
        """Where features matter, the average over the visitors so far."""
        if self._lifts is None:
            return self._shares(self.beliefs, eligible, None)
        beliefs = _lifted(self.beliefs, self._lifts.of_typical(TYPICAL_VISITORS))
        shares: Floats = self._shares(beliefs, eligible[..., None, :], None).mean(-2)
        return shares

    def shares_for(self, eligible: Bools, batch: int, cells: NDArray[np.void] | None = None) -> Floats:
        if self._lifts is None or cells is None:
            return self.shares(eligible, batch)
        return self._shares(_lifted(self.beliefs, self._lifts.of(cells["context"], None)), eligible, None)

    def shares_among(self, columns: Ints, eligible: Bools, batch: int, cells: NDArray[np.void] | None = None) -> Floats:
        beliefs = self.beliefs.among(columns)
        if self._lifts is not None and cells is not None:
            beliefs = _lifted(beliefs, self._lifts.of(cells["context"], columns))
        return self._shares(beliefs, eligible, columns)

    def _shares(self, beliefs: Beliefs, eligible: Bools, columns: Ints | None) -> Floats:
        """An ad that has seldom shared a placement with the leader is not known to trail it, however often it ran."""
        if self._pair_variance is not None:
            leader = np.where(eligible, beliefs.log_strength, -np.inf).argmax(-1)
            if columns is None:
                unsure = self._pair_variance[leader]
            else:
                unsure = self._pair_variance[np.take_along_axis(columns, leader[:, None], 1), columns]
            beliefs = beliefs.shifted(np.zeros(1), unsure)
        return shares_of(beliefs, eligible, self.tuning)


def _without_mix(evidence: Evidence, effects: Effects) -> Evidence:
    if evidence.history is None:
        return evidence
    history = copy(evidence.history)
    history.exposure = history.exposure * effects.mix[period_at(effects.starts, history.starts)]
    return replace(evidence, history=history)


def _lifted(beliefs: Beliefs, lifts: Floats) -> Beliefs:
    return beliefs.shifted(lifts[0], LIFT_DOUBT * lifts[1])
