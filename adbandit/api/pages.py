"""The routes of the live pages. Links are relative, so that they work under a proxy's prefix too."""

import asyncio
import gzip
from functools import cache

from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from adbandit.api.replies import Refusal
from adbandit.api.reports import Reports
from monitoring.page import assets, render_listing, render_live_report, render_problem

_NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}


def page_routes(reports: Reports) -> list[BaseRoute]:
    async def experiments(_: Request) -> Response:
        try:
            listed = reports.listing()
        except Refusal as refusal:
            return _problem_page(refusal)
        return _page(await asyncio.to_thread(render_listing, listed))

    async def report(request: Request) -> Response:
        """The name is a query parameter because a browser would resolve a path like `..` before sending it."""
        try:
            found = await reports.fetch(request.query_params.get("experiment", ""))
        except Refusal as refusal:
            return _problem_page(refusal)
        return _page(await asyncio.to_thread(render_live_report, *found))

    return [
        Route("/", experiments),
        Route("/report", report, middleware=[Middleware(GZipMiddleware, compresslevel=1)]),
        Route(f"/{assets.plotly_path()}", _plotly),
    ]


def _problem_page(refusal: Refusal) -> Response:
    return _page(render_problem(refusal.problem.detail), refusal.status)


def _page(html: str, status: int = 200) -> Response:
    headers = {"Content-Security-Policy": assets.live_policy(), "Cache-Control": "no-store"}
    return HTMLResponse(html, status, headers | _NO_SNIFFING)


def _plotly(request: Request) -> Response:
    headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"} | _NO_SNIFFING
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_zipped_plotly(), 200, headers | {"Content-Encoding": "gzip"}, "text/javascript")
    return Response(assets.plotly_script(), 200, headers, "text/javascript")


@cache
def _zipped_plotly() -> bytes:
    """Zipped once and off the event loop, where megabytes would hold up decisions."""
    return gzip.compress(assets.plotly_script().encode(), compresslevel=4)
