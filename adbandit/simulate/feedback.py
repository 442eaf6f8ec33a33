"""What a simulated policy gets to see: impressions at once, and each click when it arrives."""

import numpy as np
from numpy.typing import NDArray

from adbandit.simulate.markets import Market, Scenario, lognormal
from adbandit.simulate.users import Clicks
from optimizer.arrays import Ints
from optimizer.counts.evidence import Evidence, evidence_of
from optimizer.counts.facts import MICROS, Facts
from optimizer.counts.history import History
from optimizer.counts.lots import IMPRESSIONS, Lots
from optimizer.counts.pending import Pending
from optimizer.counts.totals import Totals
from optimizer.events.visitors import LOTS
from optimizer.experiments.experiment import Reward

CLICK = np.dtype([("column", "i8"), ("lot", "i8"), ("shown_at", "i8"), ("delay", "f8"), ("value", "f8")])


class Feedback:
    """The worker's own tables, with a column for each ad of each run. Only the totals are kept unless `in_full`."""

    cells = None

    def __init__(self, scenario: Scenario, market: Market, in_full: bool) -> None:
        runs, _, arms = market.rates.shape
        self._scenario, self._market, self._columns = scenario, market, np.arange(runs * arms)
        new_columns = np.full(runs * arms, -1)
        self.totals, self.pending = Totals().select(new_columns), Pending().select(new_columns)
        self.history, self.lots = History(arms, (runs,)), Lots().select(new_columns) if in_full else None
        self._reward: Reward = "value" if market.values is not None else "conversion" if scenario.converts else "click"
        self._on_the_way = np.zeros(0, CLICK)
        self._now = 0

    def evidence(self) -> Evidence:
        return evidence_of(self, self._reward, self._now)

    def add(self, first: int, visitors: int, shown: Ints, clicks: Clicks, rng: np.random.Generator) -> None:
        """Count a batch that is shown now, then move the clock on to its end."""
        shown_at, self._now = self._now, self._scenario.time_of(first + visitors)
        columns = np.flatnonzero(shown)
        views = Facts.of(columns, shown_at, impressions=shown.take(columns))
        if self.lots is None and self._reward == "click" and not self._scenario.click_delay_ms:
            self.totals.add(views._replace(clicks=clicks.counts.take(columns)))
            return
        arrived = self._facts(self._deliver(self._single_clicks(clicks, shown_at, rng), self._windfall(first)))
        self.totals.add(views)
        self.totals.add(arrived)
        if self.lots is not None:
            self.history.add(views)
            self.history.add(arrived)
            self.lots.add(arrived)
            # Each lot gets its expected part of the views: drawing them would take longer than all the rest.
            by_lot = 1 / LOTS if clicks.views_by_lot is None else clicks.views_by_lot
            self.lots.sums[IMPRESSIONS] += (by_lot * shown).reshape(-1, shown.size)

    def _single_clicks(self, clicks: Clicks, shown_at: int, rng: np.random.Generator) -> NDArray[np.void]:
        count, spread = int(clicks.counts.sum()), self._scenario.delay_spread
        rows = np.zeros(count, CLICK)
        rows["column"], rows["shown_at"] = np.repeat(self._columns, clicks.counts.ravel()), shown_at
        rows["lot"] = rng.integers(LOTS, size=count) if clicks.lots is None else clicks.lots
        delays = rng.exponential(size=count) if spread is None else lognormal(spread, count, rng)
        rows["delay"] = self._scenario.click_delay_ms * delays
        if self._market.values is not None:
            rows["value"] = self._market.draw_values(self._market.values.take(rows["column"]), rng)
        return rows

    def _windfall(self, visitor: int) -> NDArray[np.void]:
        windfall, rates = self._market.windfall, self._market.phase_at(visitor)
        if not windfall or windfall.at != visitor:
            return np.zeros(0, CLICK)
        rows = np.zeros(len(rates), CLICK)
        rows["column"] = self._columns[:: rates.shape[1]] + np.nanargmin(rates, -1)
        rows["shown_at"], rows["value"] = self._scenario.time_of(visitor), windfall.value
        return rows

    def _deliver(self, *new: NDArray[np.void]) -> NDArray[np.void]:
        waiting = np.concatenate((self._on_the_way, *new))
        due = waiting["shown_at"] + waiting["delay"] <= self._now
        self._on_the_way = waiting.compress(~due)
        return waiting.compress(due)

    def _facts(self, rows: NDArray[np.void]) -> Facts:
        converts, value = self._scenario.converts, rows["value"]
        return Facts.of(
            rows["column"],
            rows["shown_at"],
            lot=rows["lot"],
            clicks=not converts,
            conversions=converts,
            micros=np.rint(value * MICROS),
            squares=value**2,
            delay=rows["delay"],
        )
