"""The `auto` policy."""

from optimizer.arrays import Bools, Floats
from optimizer.counts.evidence import Evidence
from optimizer.policies.auto.beliefs import beliefs_of
from optimizer.policies.auto.rule import shares_of
from optimizer.policies.auto.tuning import FITTED, Tuning
from optimizer.policies.base import Policy


class Auto(Policy):
    """Follows each ad's strength through time, and shows an ad until it clearly trails the leader.

    It has no settings: `Tuning` holds its constants. The model is a dynamic generalised linear model (West,
    Harrison and Migon, JASA 1985). The rule is a kind of Maillard sampling (Bian and Jun, AISTATS 2022).

    >>> import numpy as np
    >>> evidence = Evidence.of_clicks([5000, 5000], [100, 150])
    >>> Auto(evidence).shares(np.array([True, True]), 1).round(2).tolist()
    [0.0, 1.0]
    """

    uses_history = True
    tuning: Tuning = FITTED

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        if evidence.valued:
            self.tuning = self.tuning._replace(safety_bar=self.tuning.safety_bar_for_value)
        self.beliefs = beliefs_of(evidence, self.tuning)

    def shares(self, eligible: Bools, batch: int) -> Floats:
        return shares_of(self.beliefs, eligible, self.tuning)
