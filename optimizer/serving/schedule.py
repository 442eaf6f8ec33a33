"""Flights and budgets: when an ad may be served."""

import math
from collections.abc import Iterable
from typing import Literal

from optimizer.events.messages import Decision
from optimizer.experiments.experiment import Ad, Experiment
from optimizer.serving.budgets import STALE_MS, Ledger

Reason = Literal["archived", "paused", "retired", "not_started", "ended", "budget_spent", "ahead_of_pace"]

# A budget is paced over this part of its flight, so that a lull at the very end does not leave some of it unspent.
PACED_PART = 0.98
# A pace allows more with every moment, and is looked at this often.
RECKON_MS = 50


def why_not_served(experiment: Experiment, arm: str, impressions: int, now_ms: int) -> Reason | None:
    """None for an ad that is in rotation, and for the fallback."""
    status = experiment.status_of(arm)
    if experiment.archived:
        return "archived"
    if status == "paused" or status == "retired":
        return status
    if (ad := experiment.definition.ads.get(arm)) is None:
        return None
    if outside := _outside_flight(ad, now_ms):
        return outside
    if ad.budget is None or impressions < _allowance(ad, now_ms):
        return None
    return "budget_spent" if impressions >= ad.budget else "ahead_of_pace"


def _outside_flight(ad: Ad, now_ms: int) -> Literal["not_started", "ended"] | None:
    if ad.starts and now_ms < ad.starts.timestamp() * 1000:
        return "not_started"
    return "ended" if ad.ends and now_ms >= ad.ends.timestamp() * 1000 else None


def _allowance(ad: Ad, now_ms: int) -> int:
    """How much of its budget an ad may have spent by now."""
    budget = ad.budget or 0
    if not (ad.starts and ad.ends):
        return budget
    starts, ends = ad.starts.timestamp(), ad.ends.timestamp()
    return min(math.floor(budget * (now_ms / 1000 - starts) / (PACED_PART * (ends - starts))) + 1, budget)


class Schedule:
    """Which ads of one definition are outside their flights or budgets, worked out again only when that may change."""

    def __init__(self, experiment: Experiment, ledger: Ledger) -> None:
        self.ledger = ledger
        self._ads = {arm: ad for arm, ad in experiment.definition.ads.items() if arm in experiment.definition.arms}
        self.budgeted = frozenset(arm for arm, ad in self._ads.items() if ad.budget is not None)
        self._edges = [edge.timestamp() * 1000 for ad in self._ads.values() for edge in (ad.starts, ad.ends) if edge]
        self._totals = ledger.totals
        self._valid_from = self._valid_until = 0.0
        # How many more decisions each budgeted ad that is still open may have.
        self._room: dict[str, int] = {}
        self._closed = frozenset[str]()

    def closed(self, now_ms: int) -> frozenset[str]:
        if not (self._valid_from <= now_ms < self._valid_until and self._totals is self.ledger.totals):
            self._reckon(now_ms)
        return self._closed

    def safe_requests(self, wanted: int) -> int:
        """How many requests may be decided together, given that each takes an ad once at most."""
        return wanted if wanted == 1 else min(self._room.values(), default=wanted)

    def spend(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions if self._room else ():
            if (arm := decision.arm) in self._room:
                self.ledger.decided[arm] += 1
                self._room[arm] -= 1
                if not self._room[arm]:
                    del self._room[arm]
                    self._closed |= {arm}

    def refund(self, decisions: Iterable[Decision]) -> None:
        """For decisions that were not given out after all."""
        self.ledger.decided.subtract(decision.arm for decision in decisions if decision.arm in self.budgeted)
        self._valid_until = 0

    def _reckon(self, now_ms: int) -> None:
        ads, decided, totals = self._ads, self.ledger.decided, self.ledger.totals
        closed = {arm for arm, ad in ads.items() if _outside_flight(ad, now_ms)}
        known = (self.budgeted - closed) & totals.spent.keys() if abs(now_ms - totals.at) < STALE_MS else set()
        spent = {arm: totals.spent[arm] + decided[arm] - totals.reported.get(arm, 0) for arm in known}
        self._room = {arm: room for arm in known if (room := _allowance(ads[arm], now_ms) - spent[arm]) > 0}
        self._closed = frozenset(closed | (self.budgeted - self._room.keys()))
        next_edge = min((edge for edge in self._edges if edge > now_ms), default=math.inf)
        self._valid_until = min(next_edge, now_ms + RECKON_MS) if known else next_edge
        self._valid_from, self._totals = now_ms, totals
