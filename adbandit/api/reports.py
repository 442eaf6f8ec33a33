"""Finds experiments and builds their reports for HTTP callers."""

import asyncio
import io
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Literal, Self

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from adbandit.api.executor import Executor
from adbandit.api.live import Live
from adbandit.api.replies import Refusal, json_response
from monitoring.report.breakdown import Breakdown, breakdown
from monitoring.report.listing import listing
from monitoring.report.report import Report, Timeline, fetch_report
from monitoring.report.shortfall import shortfall_notices
from optimizer.errors import AdbanditError
from optimizer.experiments.errors import NotFound
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from producer.files.writing import write_csv

LOOKUP_S = 1


class Selection(Struct, rename={"first": "from", "last": "to"}):
    """The query that picks a report's rows."""

    by: str | None = None
    first: date | None = None
    last: date | None = None
    format: Literal["json", "csv"] | None = None

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        try:
            return msgspec.convert(dict(query), cls)
        except msgspec.ValidationError as error:
            detail = str(error).replace("`$.", "`").replace("RFC3339 encoded date", "day, which is written 2027-03-01")
            raise Refusal(422, "invalid_field", detail) from None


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

    async def present(self, experiment: Experiment, respond: Callable[[Report, Timeline], Response]) -> Response:
        """Builds the report and calls `respond` with it, both off the event loop."""

        def build_and_respond() -> Response:
            report, timeline = self._build(experiment)
            try:
                return respond(report, timeline)
            except AdbanditError as error:
                raise Refusal(422, "invalid_field", str(error)) from None

        if self._live.redis.is_away:
            raise Refusal.unavailable("Redis is away, so there is no report for now")
        return await self._executor.run(build_and_respond)

    async def get_all(self, _: Request) -> Response:
        return json_response(await asyncio.to_thread(listing, await self.all()))

    async def get(self, request: Request) -> Response:
        """The report, or its rows if the query or the Accept header asks for those."""
        experiment, asked = await self.find(request.path_params["name"]), Selection.of(request.query_params)
        as_csv = asked.format == "csv" if asked.format else "text/csv" in request.headers.get("accept", "")
        if as_csv or asked.by or asked.first or asked.last:
            response = await self.rows(experiment, asked, as_csv)
        else:
            response = await self.present(experiment, lambda report, _: json_response(report))
        response.headers.update({"ETag": f'"{experiment.version}"', "Cache-Control": "no-store"})
        return response

    async def rows(self, experiment: Experiment, asked: Selection, as_csv: bool) -> Response:
        def respond(report: Report, timeline: Timeline) -> Response:
            table = breakdown(experiment, timeline.counts, asked.by or "day", asked.first, asked.last)
            table.notices += report.notices
            return _download(table, asked) if as_csv else json_response(table)

        return await self.present(experiment, respond)

    def _build(self, experiment: Experiment) -> tuple[Report, Timeline]:
        report, timeline = fetch_report(self._services, experiment)
        if self._live.kafka.is_away:
            report.notices.append("Kafka is away, so no new events are being counted.")
        else:
            report.notices += shortfall_notices(self._services)
        self._describe(report)
        return report, timeline


def _download(table: Breakdown, asked: Selection) -> Response:
    text = io.StringIO()
    write_csv(text, table.columns, table.cells())
    parts = table.experiment[:80], "by", table.by[:40], asked.first, asked.last
    name = "-".join(re.findall("[A-Za-z0-9]+", " ".join(str(part) for part in parts if part)))
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"', "X-Content-Type-Options": "nosniff"}
    # Excel needs the byte order mark to read other letters than ASCII, but it gets in the way of some programs.
    content = text.getvalue()
    return Response(content.encode("utf-8" if content.isascii() else "utf-8-sig"), 200, headers, "text/csv")
