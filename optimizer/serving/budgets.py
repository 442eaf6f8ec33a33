"""What each budgeted ad has spent, as all workers and servers agree on it.

A budget is spent by decisions, because impressions are counted too late to stop in time. Decisions that are never
shown are written off later, but only while the workers keep up: otherwise their impressions may just be unread.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.delivery import Spending
from optimizer.stream.ports import Partition

# A process exchanges its spending this often, and stops a budgeted ad whose total is older than the limit.
SYNC_MS, STALE_MS = 250, 750
PROGRESS_MS = 5000


class Totals(NamedTuple):
    """What the store answered and when, and how many of this process's decisions that includes."""

    spent: Mapping[str, int]
    reported: Mapping[str, int]
    at: float


class Ledger:
    """One experiment's spending. One thread may add to `decided` while another replaces `totals`."""

    def __init__(self) -> None:
        self.decided = Counter[str]()
        self.totals = Totals({}, {}, -math.inf)

    def age_ms(self, now_ms: int) -> float:
        return abs(now_ms - self.totals.at)

    @property
    def has_news(self) -> bool:
        return dict(self.decided) != self.totals.reported


class Budgets:
    """Brings ledgers up to date. Every call may block, and may raise `AdbanditError`."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._measured_at = -math.inf
        self._ends: dict[Partition, int] = {}
        self._keeping_up = self._restoring = False

    def sync(self, experiment: Experiment, ledger: Ledger, counted: Mapping[str, int]) -> None:
        """`counted` has the impressions of each budgeted ad."""
        self._watch_workers()
        if self._restoring:
            return
        now_ms, last, decided = self._services.now_ms(), ledger.totals, dict(ledger.decided)
        spending = {
            experiment.codes[arm]: Spending(decided.get(arm, 0) - last.reported.get(arm, 0), n, last.spent.get(arm, 0))
            for arm, n in counted.items()
        }
        totals = self._services.delivery.spend(experiment.token, spending, now_ms, self._keeping_up)
        ledger.totals = Totals(dict(zip(counted, totals, strict=True)), decided, now_ms)

    def _watch_workers(self) -> None:
        """They keep up if they have learned all that the log held at the last look."""
        now_ms = self._services.now_ms()
        if abs(now_ms - self._measured_at) < (SYNC_MS if self._restoring else PROGRESS_MS):
            return
        ends, self._ends, self._keeping_up = self._ends, {}, False
        progress = self._services.progress()
        wanted = ends if now_ms - self._measured_at < 2 * PROGRESS_MS else progress.ends
        self._keeping_up = bool(ends) and all(progress.learned(p) >= wanted.get(p, 0) for p in progress.partitions)
        self._ends, self._restoring, self._measured_at = progress.ends, progress.forgotten > 0, now_ms
