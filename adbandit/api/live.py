"""What the server decides from: experiments and counts held in memory, and refreshed in the background."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import numpy as np

from optimizer.counts.replica import Replica
from optimizer.errors import AdbanditError, OutOfStep
from optimizer.events.messages import Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.serving.decide import refusal
from optimizer.serving.decider import Decider
from optimizer.stream.outage import Outage
from optimizer.stream.store import Bookmark, Tail
from optimizer.stream.topics import ensure_topics

REFRESH_S = 0.25
RENEW_S = 0.05
STALE_AFTER_S = 1.5
# Renewing holds up requests, so it is done in short bursts.
RENEWAL_BURST_S = 0.01


class Source:
    """One of the two things that are refreshed, and how that is going."""

    def __init__(self, name: str, refresh: Callable[[], Awaitable[None]]) -> None:
        self._name, self._refresh = name, refresh
        self._outage = Outage("Deciding from what was last known.")
        self._fresh_until = -math.inf
        self._wake = asyncio.Event()
        self._next_round = asyncio.Event()
        self.was_read = False

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self._fresh_until

    @property
    def is_away(self) -> bool:
        return self._outage.failures > 0

    async def refreshed(self, timeout: float) -> bool:
        """Refresh now. Returns whether that worked in time."""
        if self.is_away:
            return False
        self._wake.set()
        return await _happens(self._next_round, timeout) and not self.is_away

    async def run(self) -> None:
        while True:
            self._wake.clear()
            this_round, self._next_round = self._next_round, asyncio.Event()
            try:
                await self._refresh()
            except AdbanditError as error:
                self._fresh_until = -math.inf
                pause = self._outage.failed(error)
            else:
                self._fresh_until, self.was_read, pause = time.monotonic() + STALE_AFTER_S, True, REFRESH_S
                self._outage.ended(f"{self._name} is back.")
            this_round.set()
            await _happens(self._wake, pause)


class Live:
    """Everything here runs on the event loop. Only calls to Kafka and Redis go to other threads."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._replica = Replica(services.store)
        self._choosers = Decider(self._replica, services.clock, RENEWAL_BURST_S)
        self._rng = np.random.default_rng()
        self._asked: set[str] = set()
        self._outdated: set[str] = set()
        self.kafka = Source("Kafka", lambda: asyncio.to_thread(self._read_experiments))
        self.redis = Source("Redis", self._read_counts)

    @property
    def experiments(self) -> dict[str, Experiment]:
        return self._services.catalog.experiments

    @property
    def is_fresh(self) -> bool:
        return self.kafka.is_fresh and self.redis.is_fresh

    def decide(self, request: Request) -> Decision:
        if (experiment := self.experiments.get(request.experiment)) is None:
            decision = refusal(request, "unknown_experiment")
        else:
            self._asked.add(experiment.name)
            (decision,) = self._choosers.decide(experiment, [request])
        decision.stale = not self.is_fresh
        return decision

    async def keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEW_S)
            self._renew()

    def _renew(self) -> None:
        left = self._choosers.renew(self.experiments[name] for name in self._outdated)
        self._outdated = {experiment.name for experiment in left}

    def _read_experiments(self) -> None:
        if not self.kafka.was_read:
            ensure_topics(self._services.log, self._services.topics)
        self._services.catalog.sync()

    async def _read_counts(self) -> None:
        experiments, now_ms = self.experiments, self._services.now_ms()
        asked, self._asked = self._asked, set()
        pending = {
            experiments[name].token: rows
            for name in asked
            if (rows := self._choosers.take_pending_rows(experiments[name]))
        }
        running = [experiment for experiment in experiments.values() if not experiment.archived]
        tails = await asyncio.to_thread(self._exchange, pending, self._replica.bookmarks(running))
        self._replica.absorb(tails)
        self._outdated |= asked | {experiment.name for experiment in running if experiment.token in tails}
        self._renew()

    def _exchange(self, pending: dict[str, list[bytes]], bookmarks: dict[str, Bookmark]) -> dict[str, Tail]:
        if pending:
            # There is nowhere to note them before the first worker has run.
            with suppress(OutOfStep):
                self._services.store.append(pending)
        return self._services.store.read(bookmarks)


async def _happens(event: asyncio.Event, timeout: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), timeout)
    return event.is_set()
