"""What a simulated policy gets to see: impressions at once, and each click when it arrives."""

import numpy as np

from adbandit.simulate.markets import Market
from optimizer.arrays import Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.counts.history import Clicked, History, Shown

# `cell` is a position in a flattened (runs, arms) array.
CLICK = np.dtype([("cell", np.int64), ("shown_at", np.int64), ("delay", np.float64), ("value", np.float64)])


class Feedback:
    def __init__(self, market: Market, click_delay_ms: float, with_history: bool) -> None:
        runs, _, self._arms = market.rates.shape
        self._market, self._click_delay_ms = market, click_delay_ms
        self._impressions, self._clicks, self._reward, self._squares, self._pending = np.zeros((5, runs, self._arms))
        self._history = History(self._arms, (runs,)) if with_history else None
        self._on_the_way = np.zeros(0, CLICK)
        self._now = 0

    def evidence(self) -> Evidence:
        valued = self._market.values is not None
        reward, squares = (self._reward, self._squares) if valued else (self._clicks, self._clicks)
        kind = "value" if valued else "click"
        return Evidence(self._impressions, self._clicks, reward, squares, self._pending, kind, self._history, self._now)

    def add(self, shown: Ints, clicks: Ints, until: int, rng: np.random.Generator) -> None:
        """Count a batch that is shown now, then move the clock on to `until`."""
        shown_at, self._now = self._now, until
        self._impressions += shown
        if self._history is None and not self._click_delay_ms and self._market.values is None:
            self._clicks += clicks
            return
        arrived = self._deliver(self._single_clicks(clicks, shown_at, rng))
        np.add.at(self._clicks.reshape(-1), arrived["cell"], 1.0)
        np.add.at(self._reward.reshape(-1), arrived["cell"], arrived["value"])
        np.add.at(self._squares.reshape(-1), arrived["cell"], arrived["value"] ** 2)
        if self._history is not None:
            self._history.add(_shown_rows(shown, shown_at), self._clicked_rows(arrived))

    def _single_clicks(self, clicks: Ints, shown_at: int, rng: np.random.Generator) -> np.ndarray:
        rows = np.zeros(clicks.sum(), CLICK)
        rows["cell"], rows["shown_at"] = np.repeat(np.arange(clicks.size), clicks.ravel()), shown_at
        rows["delay"] = rng.exponential(self._click_delay_ms, len(rows))
        if self._market.values is not None:
            rows["value"] = self._market.draw_values(self._market.values.take(rows["cell"]), rng)
        return rows

    def _deliver(self, new: np.ndarray) -> np.ndarray:
        waiting = np.concatenate((self._on_the_way, new))
        due = waiting["shown_at"] + waiting["delay"] <= self._now
        self._on_the_way = waiting.compress(~due)
        return waiting.compress(due)

    def _clicked_rows(self, clicks: np.ndarray) -> Clicked:
        return Clicked(clicks["shown_at"], clicks["cell"], np.ones(len(clicks)), clicks["value"], clicks["delay"])


def _shown_rows(shown: Ints, at: int) -> Shown:
    run, arm = shown.nonzero()
    count: Floats = shown[run, arm].astype(np.float64)
    return Shown(np.full(len(run), at), run * shown.shape[1] + arm, count)
