"""The demo's sample page: three slots, filled as a publisher's server would fill them."""

import secrets
from importlib.resources import files

from jinja2 import Template
from starlette.requests import Request as HttpRequest
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from adbandit.api.delivery import Delivery
from optimizer.events.messages import Request
from optimizer.experiments.definitions import Document
from optimizer.experiments.experiment import Ad, Definition
from optimizer.experiments.operations import Operations
from optimizer.services import Services

# An experiment of its own, so that one visitor's click is not lost among the demo's traffic.
NAME = "sample"
SLOTS = 3
CREATIVES = {
    "beach": {"headline": "A week by the sea", "text": "Warm sand, and nothing to do.", "colour": "#0b6e8a"},
    "city": {"headline": "Two nights in town", "text": "Galleries by day, jazz by night.", "colour": "#6b3fa0"},
    "forest": {"headline": "A cabin in the woods", "text": "A stove, a lake and no signal.", "colour": "#2d6a35"},
    "peaks": {"headline": "Walk the high passes", "text": "From hut to hut in five days.", "colour": "#44546a"},
    "desert": {"headline": "Sleep under the stars", "text": "Dunes at dusk, tea at dawn.", "colour": "#a1500f"},
}
_PAGE = Template(files(__package__).joinpath("sample.html").read_text("utf-8"), autoescape=True)
_POLICY = "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'"


def sample_routes(services: Services, delivery: Delivery, own_url: str) -> list[Route]:
    """Creates the page's experiment. Each of its ads leads to the report, on the server at `own_url`."""
    report = f"{own_url.rstrip('/')}/report?experiment={NAME}"
    ads = {arm: Ad(data=dict(data), url=report) for arm, data in CREATIVES.items()}
    Operations(services).apply(Document({NAME: Definition(tuple(ads), ads=ads)}))

    async def page(_: HttpRequest) -> Response:
        decisions = await delivery.answer(Request(NAME, secrets.token_hex(8), slots=SLOTS))
        html = _PAGE.render(decisions=decisions, report=f"report?experiment={NAME}")
        return HTMLResponse(html, headers={"Cache-Control": "no-store", "Content-Security-Policy": _POLICY})

    return [Route("/sample", page)]
