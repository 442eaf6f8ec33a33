"""Builds reports for HTTP callers, one at a time and off the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from adbandit.api.live import Live
from adbandit.api.replies import Refusal
from monitoring.report.listing import Listed, listing
from monitoring.report.report import Report, Timeline, fetch_report
from monitoring.report.shortfall import shortfall_notices
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services

MOST_WAITING = 64
LOOKUP_S = 1


class Reports:
    def __init__(self, services: Services, live: Live) -> None:
        self._services, self._live = services, live
        self._thread = ThreadPoolExecutor(1)
        self._room = asyncio.Semaphore(MOST_WAITING)

    def listing(self) -> list[Listed]:
        """Raises `Refusal`."""
        if not self._live.kafka.was_read:
            raise Refusal.unavailable("Kafka has not been reached yet, so no experiment is known")
        return listing(self._live.experiments.values())

    async def fetch(self, name: str) -> tuple[Report, Timeline]:
        """Raises `Refusal`."""
        if name not in self._live.experiments and not await self._live.kafka.refreshed(LOOKUP_S):
            raise Refusal.unavailable("Kafka is away, so the experiment cannot be looked up")
        if (experiment := self._live.experiments.get(name)) is None:
            raise Refusal(404, "unknown_experiment", f"There is no experiment named {name!r}")
        if self._live.redis.is_away or self._room.locked():
            raise Refusal.unavailable("Redis is away or slow, so there is no report for now")
        async with self._room:
            try:
                return await asyncio.wrap_future(self._thread.submit(self._build, experiment))
            except AdbanditError as error:
                raise Refusal.unavailable(str(error)) from None

    def _build(self, experiment: Experiment) -> tuple[Report, Timeline]:
        report, timeline = fetch_report(self._services, experiment)
        if self._live.kafka.is_away:
            report.notices.append("Kafka is away, so no new events are being counted.")
        else:
            report.notices += shortfall_notices(self._services)
        return report, timeline
