"""The HTTP application: its routes, and the role that each needs."""

from collections.abc import Callable, Sequence

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from adbandit.api.admin import AdminPages
from adbandit.api.bodies import Headers, read_body
from adbandit.api.delivery import Delivery
from adbandit.api.guard import Guard, Role, refuse_other_sites
from adbandit.api.manage import Management
from adbandit.api.messages import MAX_EVENTS_BYTES
from adbandit.api.openapi import description
from adbandit.api.pages import page_routes, refusal_page
from adbandit.api.replies import JSON, Refusal, json_response
from adbandit.api.reports import Reports
from adbandit.api.sign_in import sign_in_routes
from monitoring.page import Viewer
from monitoring.report.report import Report
from optimizer.limits import MAX_RECORD_BYTES
from optimizer.services import Services

# The probes, and tracking links, which carry a signature of their own.
_UNGUARDED = ("/health", "/ready", "/t/")
_FOR_PROGRAMS = ("/v1/", "/ofrep/", "/metrics", "/openapi.json", *_UNGUARDED)
_JSON_HEADER = (b"content-type", JSON.encode())


class _Anything(PathConvertor):
    """Starlette's own would drop a line break from a name's end, and so reach another experiment."""

    regex = "(?s:.*)"


register_url_convertor("anything", _Anything())


class Application:
    """Answers an ad server's two calls itself, since a framework would be most of such a small request's cost."""

    def __init__(
        self,
        services: Services,
        delivery: Delivery,
        guard: Guard,
        metrics: Collector,
        describe: Callable[[Report], None] = lambda _: None,
        more: Sequence[BaseRoute] = (),
    ) -> None:
        """The demo adds what its file knows to reports with `describe`, and its sample page with `more`."""
        self._live, self._guard, self._metrics = delivery.live, guard, metrics
        self._posts = {
            "/v1/decide": (delivery.decide, MAX_RECORD_BYTES),
            "/v1/events": (delivery.accept, MAX_EVENTS_BYTES),
        }
        reports, management = Reports(services, self._live, describe), Management(services, self._live)
        by_method = {"GET": reports.get, "HEAD": reports.get, "PUT": management.put, "DELETE": management.delete}

        async def experiment(request: Request) -> Response:
            return await by_method[request.method](request)

        routes = [
            Route("/v1/experiments", reports.get_all),
            Route("/v1/experiments/{name:anything}", experiment, methods=list(by_method)),
            *delivery.routes,
            *management.routes,
            *AdminPages(management, reports).routes,
            *page_routes(reports),
            *sign_in_routes(guard),
            Route("/openapi.json", lambda _: json_response(description())),
            Route("/metrics", self._scrape),
            Route("/health", self._health),
            Route("/ready", self._ready),
            *more,
        ]
        handlers = dict.fromkeys((Refusal, HTTPException, ClientDisconnect), _refused)
        self._others = Starlette(routes=routes, exception_handlers=handlers, lifespan=lambda _: delivery.running())
        # Its redirects are absolute, and would lose a proxy's prefix.
        self._others.router.redirect_slashes = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (post := self._posts.get(scope.get("path", ""))) is None:
            return await self._route(scope, receive, send)
        headers = dict(scope["headers"])
        try:
            self._guard.admit(headers, Role.CLIENT)
            if scope["method"] != "POST":
                raise Refusal(405, "method_not_allowed", "Use POST", {"Allow": "POST"})
            handle, limit = post
            body = await handle(await read_body(headers, receive, limit))
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)
        except ClientDisconnect:
            return None
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": 200, "headers": (_JSON_HEADER, length)})
        return await send({"type": "http.response.body", "body": body})

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not scope["path"].startswith(_UNGUARDED):
            try:
                self._admit(scope, dict(scope["headers"]))
            except Refusal as refusal:
                response = await _refused(Request(scope), refusal)
                return await response(scope, receive, send)
        return await self._others(scope, receive, send)

    def _admit(self, scope: Scope, headers: Headers) -> None:
        guard, only_reads = self._guard, scope["method"] in ("GET", "HEAD")
        scope["viewer"] = viewer = Viewer(
            root="../" * (scope["raw_path"].count(b"/") - 1) or "./",
            may_sign_in=guard.has_tokens,
            signed_in=bool(guard.role_of_session(headers)),
        )
        if not only_reads:
            refuse_other_sites(headers)
        viewer.may_change = guard.admit(headers, _role_needed(scope["path"], only_reads)) is Role.ADMIN

    def _scrape(self, _: Request) -> Response:
        return Response(generate_latest(self._metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _health(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def _ready(self, _: Request) -> Response:
        """Stays ready through an outage: a load balancer that dropped every server would blank every page."""
        if not self._live.is_ready:
            return PlainTextResponse("not ready\n", 503)
        return PlainTextResponse("ok\n" if self._live.is_fresh else "stale\n")


def _role_needed(path: str, only_reads: bool) -> Role:
    """By rule and not by route, so that a new route is guarded without anyone having to remember it."""
    if path in ("/sign-in", "/sign-out"):
        return Role.NOBODY
    if path.startswith("/ofrep/"):
        return Role.CLIENT
    return Role.READER if only_reads and not path.startswith("/admin/") else Role.ADMIN


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        word = error.detail.lower().replace(" ", "_")
        error = Refusal(error.status_code, word, error.detail, dict(error.headers or {}))
    if not isinstance(error, Refusal):
        # The caller has hung up.
        return Response(status_code=400)
    return error.response() if request.scope["path"].startswith(_FOR_PROGRAMS) else refusal_page(request, error)
