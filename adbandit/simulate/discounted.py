"""Discounted Thompson sampling: a baseline for rates that change, in the simulator only."""

from dataclasses import replace

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.evidence import Evidence
from optimizer.counts.timeline import timeline_of
from optimizer.policies.base import Policy
from optimizer.policies.thompson import Thompson


def discounted_thompson(half_life: int) -> type[Policy]:
    """Thompson sampling on counts that halve every `half_life` visitors (Raj and Kalyani, arXiv:1707.09727)."""

    class DiscountedThompson(Thompson):
        uses_history = True

        def __init__(self, evidence: Evidence) -> None:
            super().__init__(_discounted(evidence, half_life))

    return DiscountedThompson


def _discounted(evidence: Evidence, half_life: int) -> Evidence:
    if evidence.history is None or not len(evidence.history.starts):
        return evidence
    sizes, _, reward, _ = timeline_of(evidence)
    # The mean discount over each bucket's visitors.
    width, age = np.log(2) * sizes / half_life, sizes.sum() - sizes.cumsum()
    discount: Floats = 0.5 ** (age / half_life) * -np.expm1(-width) / width
    kept = discount @ reward / np.where(evidence.reward > 0, evidence.reward, np.inf)
    return replace(
        evidence,
        impressions=discount @ evidence.history.impressions,
        hits=kept * evidence.hits,
        reward=kept * evidence.reward,
        reward_squares=kept * evidence.reward_squares,
        history=None,
        lots=None,
    )
