"""What a policy knows when it decides."""

from dataclasses import dataclass

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.history import History


@dataclass(frozen=True)
class Evidence:
    """Totals of shape (..., arms). Leading axes are simulator runs."""

    impressions: Floats
    clicks: Floats
    reward: Floats  # equal to clicks unless `valued`
    reward_squares: Floats
    pending: Floats  # decisions that still await their impression
    valued: bool
    history: History | None = None
    now: int = 0  # epoch milliseconds

    @property
    def means(self) -> Floats:
        """Reward per impression, zero for an arm never shown."""
        return self.reward / np.maximum(self.impressions, 1)
