"""What a policy knows when it decides."""

from dataclasses import dataclass

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.cells import Cells
from optimizer.counts.counts import Counts
from optimizer.counts.history import History
from optimizer.experiments.experiment import Reward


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
    cells: Cells | None = None

    @property
    def means(self) -> Floats:
        """Reward per impression, zero for an arm never shown."""
        return self.reward / np.maximum(self.impressions, 1)


def evidence_of(counts: Counts, reward: Reward, now_ms: int) -> Evidence:
    totals, valued = counts.totals, reward == "value"
    clicks = totals.clicks.astype(np.float64)
    return Evidence(
        impressions=totals.impressions.astype(np.float64),
        clicks=clicks,
        reward=totals.value if valued else clicks,
        reward_squares=totals.squares.copy() if valued else clicks,
        pending=counts.pending.at(now_ms),
        valued=valued,
        history=counts.history,
        now=now_ms,
        cells=counts.cells,
    )
