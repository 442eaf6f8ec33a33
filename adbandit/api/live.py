"""What the server decides from: experiments and counts held in memory, and refreshed in the background."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from adbandit.api.deciding import Deciding
from adbandit.api.last_counts import LastCounts
from adbandit.api.refresher import Refresher
from adbandit.api.replies import Refusal
from optimizer.counts.replica import Replica
from optimizer.errors import AdbanditError, Unavailable
from optimizer.events.messages import Decision, Request
from optimizer.experiments.errors import CatalogLost
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.serving.decider import Decider, why_refused
from optimizer.serving.requests import refusals
from optimizer.stream.topics import ensure_topics

FIRST_READ_S = 6
# A name that we do not know may have been applied a moment ago.
LOOKUP_S = 0.05
RENEW_S = 0.05
RENEWAL_BURST_S = 0.05


class Live:
    """Everything here runs on the event loop. Calls to Kafka and Redis, and refits, go to other threads."""

    def __init__(self, services: Services) -> None:
        self._services, self._replica = services, Replica(services.store)
        self._decider = Decider(self._replica, services.clock, RENEWAL_BURST_S, services=services)
        self._counts = LastCounts(services, self._replica, self._decider.fits.lock)
        self.kafka = Refresher("Kafka", self._read_experiments)
        self.redis = Refresher("Redis", self._read_counts)
        self._deciding = Deciding(
            self._decider, services.clock, lambda: not self.redis.is_away or self._counts.are_lost
        )
        # By name, the experiments that had requests since the counts were last read, and those that await a refit.
        self._asked: set[str] = set()
        self._outdated: set[str] = set()
        self._tokens: set[str] = set()
        # Why the server had to stop.
        self.failure: AdbanditError | None = None

    @property
    def experiments(self) -> dict[str, Experiment]:
        return self._services.catalog.experiments

    @property
    def is_fresh(self) -> bool:
        return self.kafka.is_fresh and self.redis.is_fresh

    @property
    def is_ready(self) -> bool:
        """It stays so through an outage: a load balancer that dropped every server would blank every page."""
        return self.kafka.was_read and self._counts.are_known and not self.failure

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            endless = [tasks.create_task(self.kafka.run())]
            # In this order, so that the first decisions already rest on the counts.
            await self.kafka.refreshed(FIRST_READ_S)
            endless += map(tasks.create_task, (self.redis.run(), self._keep_renewing()))
            await self.redis.refreshed(FIRST_READ_S)
            yield
            for task in endless:
                task.cancel()

    async def look_up(self, name: str) -> None:
        """Gives an experiment that was just applied a moment to arrive."""
        if name not in self.experiments:
            await self.kafka.refreshed(LOOKUP_S)
            if not self.kafka.was_read:
                raise Refusal.unavailable("Kafka has not been reached yet, so no experiment is known")

    async def decide(self, request: Request) -> list[Decision]:
        """A decision for the request, or one for each of its slots."""
        name, fits = request.experiment, self._decider.fits
        if name not in self.experiments:
            await self.look_up(name)
        while (experiment := self.experiments.get(name)) and not fits.find(experiment) and not why_refused(experiment):
            await self._deciding.fit(experiment)
        if experiment is None:
            decisions = refusals(request, "unknown_experiment")
        elif reason := why_refused(experiment):
            decisions = refusals(request, reason)
        else:
            self._asked.add(name)
            decisions = await self._deciding.decide(experiment, request)
        if not self.is_fresh:
            for decision in decisions:
                decision.stale = True
        return decisions

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEW_S)
            if outdated := self._named(self._outdated):
                self._outdated = set()
                left = await asyncio.to_thread(self._decider.renew, outdated)
                self._outdated.update(experiment.name for experiment in left)

    async def _read_experiments(self) -> None:
        services = self._services
        try:
            if not self.kafka.was_read:
                await asyncio.to_thread(ensure_topics, services.log, services.topics)
            await asyncio.to_thread(services.catalog.sync)
        except CatalogLost as error:
            # What it holds may have been paused or changed since, and there is no way to learn of that.
            if not self.failure:
                self.failure = error
                signal.raise_signal(signal.SIGTERM)
            raise Unavailable("The server is stopping") from None

    async def _read_counts(self) -> None:
        if not self.kafka.was_read:
            raise Unavailable("The counts cannot be read before the experiments are")
        experiments, asked, self._asked = self.experiments.values(), self._named(self._asked), set()
        self._forget_ended({experiment.token for experiment in experiments})
        for experiment in asked:
            self._deciding.share_spending(experiment)
        pending = {e.token: rows for e in asked if (rows := self._decider.take_pending_rows(e))}
        running = [experiment for experiment in experiments if not experiment.archived]
        try:
            changed = await asyncio.to_thread(self._counts.refresh, running, pending)
            self._outdated.update(experiment.name for experiment in changed)
        finally:
            self._outdated.update(experiment.name for experiment in asked)

    def _forget_ended(self, tokens: set[str]) -> None:
        self._decider.forget(self._tokens - tokens)
        self._tokens = tokens

    def _named(self, names: set[str]) -> list[Experiment]:
        experiments = self.experiments
        return [experiments[name] for name in names if name in experiments]
