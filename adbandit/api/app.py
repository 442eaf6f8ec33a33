"""The HTTP application: routes, and the background tasks that live as long as it does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from adbandit.api.guard import Guard, read_json_body
from adbandit.api.live import Live
from adbandit.api.openapi import description
from adbandit.api.pages import page_routes
from adbandit.api.replies import JSON, Refusal, json_response
from adbandit.api.reports import Reports
from adbandit.api.traffic import MAX_EVENTS_BYTES, Traffic
from monitoring.metrics.server import ServerMetrics
from optimizer.limits import MAX_RECORD_BYTES
from optimizer.services import Services

OPEN_PATHS = ("/health", "/ready")
FIRST_READ_S = 6
_JSON_HEADER = (b"content-type", JSON.encode())


class Application:
    """Answers the two POST routes itself, since a framework's share of such small requests is most of their cost."""

    def __init__(self, services: Services, guard: Guard, registry: CollectorRegistry) -> None:
        self.live = Live(services)
        self._guard, self._registry = guard, registry
        self._reports = Reports(services, self.live)
        self._traffic = Traffic(services, self.live, ServerMetrics(registry))
        self._posts = {
            "/v1/decide": (self._traffic.decide, MAX_RECORD_BYTES),
            "/v1/events": (self._traffic.accept, MAX_EVENTS_BYTES),
        }
        routes = [
            Route("/v1/experiments", self._list),
            Route("/v1/experiments/{name:path}", self._report),
            Route("/openapi.json", lambda _: json_response(description())),
            Route("/metrics", self._metrics),
            Route("/health", self._health),
            Route("/ready", self._ready),
            *page_routes(self._reports),
        ]
        handlers = {Refusal: _refused, HTTPException: _refused}
        self._others = Starlette(routes=routes, exception_handlers=handlers, lifespan=self._background)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            return await self._others(scope, receive, send)
        headers = dict(scope["headers"])
        try:
            self._guard.admit(headers)
            if scope["path"] not in self._posts:
                return await self._others(scope, receive, send)
            if scope["method"] != "POST":
                raise Refusal(405, "method_not_allowed", "Use POST", {"Allow": "POST"})
            handle, limit = self._posts[scope["path"]]
            body = await handle(await read_json_body(headers, receive, limit))
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)
        except ClientDisconnect:
            return None
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": 200, "headers": (_JSON_HEADER, length)})
        return await send({"type": "http.response.body", "body": body})

    @asynccontextmanager
    async def _background(self, _: Starlette) -> AsyncIterator[None]:
        live = self.live
        async with asyncio.TaskGroup() as tasks:
            endless = [tasks.create_task(job) for job in (live.kafka.run(), live.redis.run(), live.keep_renewing())]
            for publisher in self._traffic.publishers:
                tasks.create_task(publisher.run())
            # In this order, so that the first decisions already rest on the counts.
            await live.kafka.refreshed(FIRST_READ_S)
            await live.redis.refreshed(FIRST_READ_S)
            yield
            for task in endless:
                task.cancel()
            for publisher in self._traffic.publishers:
                publisher.stop()

    async def _list(self, _: Request) -> Response:
        return json_response(self._reports.listing())

    async def _report(self, request: Request) -> Response:
        report, _ = await self._reports.fetch(request.path_params["name"])
        return json_response(report)

    def _metrics(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _health(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def _ready(self, _: Request) -> Response:
        """Stays ready through an outage: a load balancer that dropped every server would blank every page."""
        if not self.live.kafka.was_read:
            return PlainTextResponse("not ready\n", 503)
        return PlainTextResponse("ok\n" if self.live.is_fresh else "stale\n")


async def _refused(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        word = error.detail.lower().replace(" ", "_")
        error = Refusal(error.status_code, word, error.detail, dict(error.headers or {}))
    assert isinstance(error, Refusal)
    return error.response()
