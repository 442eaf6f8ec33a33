"""Finds experiments and builds their reports for HTTP callers."""

import asyncio
from collections.abc import Callable, Mapping

from starlette.requests import Request
from starlette.responses import Response

from adbandit.api.executor import Executor
from adbandit.api.live import Live
from adbandit.api.replies import Refusal, json_response
from monitoring.report.listing import listing
from monitoring.report.report import Report, Timeline, fetch_report
from monitoring.report.shortfall import shortfall_notices
from optimizer.experiments.errors import NotFound
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services

LOOKUP_S = 1


class Reports:
    """Each lookup reads the catalog afresh, so that a change made through another server is seen at once.

    The methods raise `Refusal`.
    """

    def __init__(self, services: Services, live: Live, describe: Callable[[Report], None]) -> None:
        self._services, self._live, self._describe, self._executor = services, live, describe, Executor()

    @property
    def experiments(self) -> Mapping[str, Experiment]:
        return self._live.experiments

    async def all(self) -> list[Experiment]:
        if not (await self._live.kafka.refreshed(LOOKUP_S) or self._live.kafka.was_read):
            raise Refusal.unavailable("Kafka has not been reached yet, so no experiment is known")
        return list(self.experiments.values())

    async def find(self, name: str) -> Experiment:
        is_current = await self._live.kafka.refreshed(LOOKUP_S)
        try:
            return self._services.catalog.require(name)
        except NotFound as error:
            if not is_current:
                raise Refusal.unavailable("Kafka is away, so the experiment cannot be looked up") from None
            raise Refusal(404, "unknown_experiment", str(error)) from None

    async def fetch(self, experiment: Experiment) -> tuple[Report, Timeline]:
        if self._live.redis.is_away:
            raise Refusal.unavailable("Redis is away, so there is no report for now")
        return await self._executor.run(lambda: self._build(experiment))

    async def get_all(self, _: Request) -> Response:
        return json_response(await asyncio.to_thread(listing, await self.all()))

    async def get(self, request: Request) -> Response:
        experiment = await self.find(request.path_params["name"])
        report, _ = await self.fetch(experiment)
        return json_response(report, headers={"ETag": f'"{experiment.version}"', "Cache-Control": "no-store"})

    def _build(self, experiment: Experiment) -> tuple[Report, Timeline]:
        report, timeline = fetch_report(self._services, experiment)
        if self._live.kafka.is_away:
            report.notices.append("Kafka is away, so no new events are being counted.")
        else:
            report.notices += shortfall_notices(self._services)
        self._describe(report)
        return report, timeline
