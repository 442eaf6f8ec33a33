"""The pages that anyone with access may read. Links are relative, so that they work under a proxy's prefix too."""

import asyncio
import gzip
from functools import cache

from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from adbandit.api.replies import Refusal
from adbandit.api.reports import Reports, Selection
from monitoring.page import assets, render_page, report_context, text
from monitoring.report.listing import listing
from monitoring.report.report import Report, Timeline
from optimizer.experiments.experiment import Experiment

MOST_LISTED = 200
_NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}
_ZIPPED = [Middleware(GZipMiddleware, compresslevel=1)]


def page_routes(reports: Reports) -> list[BaseRoute]:
    async def experiments(request: Request) -> Response:
        return await asyncio.to_thread(_listing_page, request, await reports.all())

    async def report(request: Request) -> Response:
        days = _selection(request)

        def respond(report: Report, timeline: Timeline) -> Response:
            return page(request, "report.html", **report_context(report, timeline, days.first, days.last))

        return await reports.present(await reports.find(experiment_named(request)), respond)

    async def download(request: Request) -> Response:
        return await reports.rows(await reports.find(experiment_named(request)), _selection(request), as_csv=True)

    async def guessed_address(request: Request) -> Response:
        return RedirectResponse(request.scope["viewer"].root + text.address("report", request.path_params["name"]))

    return [
        Route("/", experiments, middleware=_ZIPPED),
        Route("/report", report, middleware=_ZIPPED),
        Route("/download", download, middleware=_ZIPPED),
        Route("/report/{name:path}", guessed_address),
        Route(f"/{assets.plotly_path()}", _plotly),
    ]


def experiment_named(request: Request) -> str:
    """The name is a query parameter because a browser would resolve a path like `..` before sending it."""
    return request.query_params.get("experiment", "")


def _selection(request: Request) -> Selection:
    """A form sends its empty fields too."""
    return Selection.of({key: value for key, value in request.query_params.items() if value})


def _listing_page(request: Request, experiments: list[Experiment]) -> Response:
    search = request.query_params.get("search", "")
    found = listing(each for each in experiments if text.matches(search, each.name, *each.definition.arms))
    return page(request, "listing.html", listed=found[:MOST_LISTED], found=len(found), search=search)


def page(request: Request, template: str, status: int = 200, /, **context: object) -> Response:
    scope = request.scope
    here = scope["raw_path"][1:] + b"?" * bool(scope["query_string"]) + scope["query_string"]
    # Where to come back to after signing in. A form's address can't be visited again.
    html = render_page(template, scope["viewer"], here=here.decode("latin-1") * (request.method == "GET"), **context)
    headers = {"Content-Security-Policy": assets.live_policy(), "Cache-Control": "no-store"}
    return HTMLResponse(html, status, headers | _NO_SNIFFING)


def refusal_page(request: Request, refusal: Refusal) -> Response:
    if refusal.status == 401:
        response = page(request, "sign_in.html", refusal.status, problem=None)
    else:
        name = experiment_named(request)
        response = page(request, "problem.html", refusal.status, problem=refusal.problem, name=name)
    response.headers.update(refusal.headers or {})
    return response


def _plotly(request: Request) -> Response:
    headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"} | _NO_SNIFFING
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_zipped_plotly(), 200, headers | {"Content-Encoding": "gzip"}, "text/javascript")
    return Response(assets.plotly_script(), 200, headers, "text/javascript")


@cache
def _zipped_plotly() -> bytes:
    """Zipped once and off the event loop, where megabytes would hold up decisions."""
    return gzip.compress(assets.plotly_script().encode(), compresslevel=4)
