"""What a policy or a verdict knows: the counts of the one thing that the experiment rewards."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from optimizer.arrays import Floats
from optimizer.counts.cells import Cells
from optimizer.counts.history import History
from optimizer.counts.lots import Lots
from optimizer.counts.pending import Pending
from optimizer.counts.totals import Totals
from optimizer.experiments.experiment import Reward


class ByLot(NamedTuple):
    """The totals of `Evidence` for each lot of users, of shape (lots, ..., arms). Imported totals are in no lot."""

    impressions: Floats
    hits: Floats
    reward: Floats
    reward_squares: Floats


@dataclass(frozen=True)
class Evidence:
    """Totals of shape (..., arms), where leading axes are simulator runs. Read it; the arrays may be shared."""

    impressions: Floats
    hits: Floats  # the events that earn the reward: clicks, conversions, or for value those of them that have any
    reward: Floats  # equal to `hits` unless `valued`
    reward_squares: Floats
    pending: Floats  # decisions that still await their impression
    kind: Reward
    history: History | None = None
    now: int = 0  # epoch milliseconds
    cells: Cells | None = None
    lots: ByLot | None = None

    @classmethod
    def of_clicks(cls, impressions: ArrayLike, clicks: ArrayLike) -> Self:
        """From totals alone, to try a policy by hand."""
        shown, hits = np.asarray(impressions, np.float64), np.asarray(clicks, np.float64)
        return cls(shown, hits, hits, hits, np.zeros_like(shown), "click")

    @property
    def valued(self) -> bool:
        return self.kind == "value"

    @property
    def differing_cells(self) -> Cells | None:
        """Folded, or None where all visitors are alike."""
        return None if self.cells is None or self.cells.are_alike else self.cells.folded()

    @property
    def means(self) -> Floats:
        """Reward per impression, zero for an ad never shown."""
        return self.reward / np.maximum(self.impressions, 1)


class Tables(Protocol):
    """What evidence is made from: an experiment's `Counts`, or the simulator's tables for many runs."""

    totals: Totals
    history: History
    pending: Pending

    @property
    def lots(self) -> Lots | None: ...

    @property
    def cells(self) -> Cells | None: ...


def evidence_of(counts: Tables, reward: Reward, now_ms: int) -> Evidence:
    history, totals = counts.history, counts.totals
    shape = (*history.worth.shape[:-1], history.clicks.shape[-1])

    def rewarded(sums: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        impressions, clicks, conversions, value, squares = sums.reshape(*sums.shape[:-1], *shape)
        if reward != "value":
            hits = clicks if reward == "click" else conversions
            return impressions, hits, hits, hits
        # Where only purchases have a value, the many clicks say nothing about its noise.
        click_earns = (history.worth[..., :1] > 0) | (history.worth[..., 1:] <= 0)
        return impressions, clicks * click_earns + conversions, value, squares

    overall = np.array([totals.impressions, totals.clicks, totals.conversions, totals.value, totals.squares])
    pending = counts.pending.at(now_ms).reshape(shape)
    lots = None if counts.lots is None else ByLot(*rewarded(counts.lots.sums))
    return Evidence(*rewarded(overall), pending, reward, history, now_ms, counts.cells, lots)
