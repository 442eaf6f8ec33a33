"""What the server decides from: experiments and counts held in memory, and refreshed in the background."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from adbandit.api.deciding import Deciding
from adbandit.api.last_counts import LastCounts
from adbandit.api.refresher import Refresher
from adbandit.api.replies import Refusal
from optimizer.counts.replica import Replica
from optimizer.errors import AdbanditError, CatalogLost, Unavailable
from optimizer.events.messages import Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.serving.decider import Decider, why_refused
from optimizer.serving.requests import refusals
from optimizer.stream.topics import resume_topics
from optimizer.worker.recovery import catalog_id

logger = logging.getLogger(__name__)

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
        self._deciding = Deciding(self._decider, services.clock, self._counts)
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
        return self.kafka.fresh_until > (now := time.monotonic()) and self.redis.fresh_until > now

    @property
    def is_ready(self) -> bool:
        """It stays so through an outage: a load balancer that dropped every server would blank every page."""
        return self.kafka.was_read and self._counts.are_known and not self.failure

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            jobs = self.kafka.run(), self._keep_counting(), self._keep_renewing()
            endless = [tasks.create_task(self._or_stop(job)) for job in jobs]
            # In this order, so that the first decisions already rest on the counts.
            if await self.kafka.refreshed(FIRST_READ_S):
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
        if (experiment := self.experiments.get(name := request.experiment)) is None:
            await self.look_up(name)
            experiment = self.experiments.get(name)
        if experiment is None:
            decisions = refusals(request, "unknown_experiment")
        elif fit := self._decider.fits.find(experiment):
            self._asked.add(name)
            decisions = await self._deciding.decide(fit, request)
        elif reason := why_refused(experiment):
            decisions = refusals(request, reason)
        else:
            await self._deciding.fit(experiment)
            return await self.decide(request)
        if not self.is_fresh:
            for decision in decisions:
                decision.stale = True
        return decisions

    async def _or_stop(self, job: Awaitable[None]) -> None:
        """Without its background work, a server would go on serving ads that have been paused."""
        try:
            await job
        except Exception as error:
            logger.exception("A background task failed")
            self._stop(AdbanditError(f"The server stopped, because a background task failed: {error!r}"))

    def _stop(self, failure: AdbanditError) -> None:
        if not self.failure:
            self.failure = failure
            signal.raise_signal(signal.SIGTERM)

    async def _keep_counting(self) -> None:
        await self.kafka.first_read.wait()
        await self.redis.run()

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEW_S)
            if outdated := self._named(self._outdated):
                self._outdated = set()
                left = await asyncio.to_thread(self._decider.renew, outdated)
                self._outdated.update(experiment.name for experiment in left)

    async def _read_experiments(self) -> None:
        try:
            await asyncio.to_thread(self._sync_catalog)
        except CatalogLost as error:
            # What it holds may have been paused or changed since, and there is no way to learn of that.
            self._stop(error)
            raise Unavailable("The server is stopping") from None

    def _sync_catalog(self) -> None:
        services, is_first = self._services, not self.kafka.was_read
        if is_first:
            resume_topics(services.log, services.topics)
        services.catalog.sync()
        if is_first and not services.catalog.experiments:
            # Only Redis can tell a first start from a topic that was recreated empty.
            with suppress(Unavailable):
                catalog_id(services, services.store, services.store.offsets().lineage.catalog)

    async def _read_counts(self) -> None:
        experiments, asked, self._asked = self.experiments.values(), self._named(self._asked), set()
        tokens = {experiment.token for experiment in experiments}
        ended, self._tokens = self._tokens - tokens, tokens
        self._decider.forget(ended)
        for experiment in asked:
            self._deciding.share_spending(experiment)
        pending = {e.token: rows for e in asked if (rows := self._decider.take_pending_rows(e))}
        running = [experiment for experiment in experiments if not experiment.archived]
        try:
            changed = await asyncio.to_thread(self._counts.refresh, running, pending, ended)
            self._outdated.update(experiment.name for experiment in running if experiment.token in changed)
        finally:
            self._outdated.update(experiment.name for experiment in asked)

    def _named(self, names: set[str]) -> list[Experiment]:
        experiments = self.experiments
        return [experiments[name] for name in names if name in experiments]
