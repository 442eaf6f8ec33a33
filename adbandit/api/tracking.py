"""Answers a browser's visit to a tracking link at once, and sends its event on in the background."""

import re
from base64 import b64decode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from adbandit.api.links import ClickLink, Links
from adbandit.api.live import Live
from adbandit.api.publisher import Publisher
from adbandit.api.replies import Refusal
from monitoring.metrics.server import ServerMetrics
from optimizer.encoding import encode
from optimizer.services import Services

BUFFER_BYTES = 32 * 2**20
LINGER_S = 0.01
LOOKUP_S = 0.5
PIXEL = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
# Any page may use a link, and no cache may answer for us.
HEADERS = {
    "Cache-Control": "no-store",
    "Access-Control-Allow-Origin": "*",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Robots-Tag": "noindex, nofollow",
}

# Crawlers and link previews name themselves so, or give an address. Plain HTTP clients are not listed, since apps
# and proxies report real views through them.
_CRAWLER = re.compile(
    r"bot(\b|_)|crawl|spider|slurp|scrap(er|y)|archiver|preview|https?://|externalhit|externalagent"
    r"|mediapartners|google-|-google|googleother|lighthouse|pingdom|^whatsapp/|embedly"
)
_PURPOSE_HEADERS = ("sec-purpose", "purpose", "x-purpose", "x-moz")


def is_a_person(request: Request) -> bool:
    """As far as the request admits: HEAD, a prefetch and a known crawler are not."""
    purpose = "".join(request.headers.get(name, "") for name in _PURPOSE_HEADERS).lower()
    # Cubot makes phones.
    agent = request.headers.get("user-agent", "")[:512].lower().replace("cubot", "")
    return request.method != "HEAD" and "pre" not in purpose and not _CRAWLER.search(agent)


class Tracking:
    def __init__(self, services: Services, live: Live, links: Links | None, metrics: ServerMetrics) -> None:
        self._services, self._live, self._links, self._visits = services, live, links, metrics.link_visits
        # A browser will not send a visit again, so these wait out an outage of Kafka.
        self.publisher = Publisher(
            services.log, services.topics.events[0], BUFFER_BYTES, LINGER_S, metrics.dropped_visits.inc, retries=True
        )

    async def visit(self, request: Request) -> Response:
        if not self._links or (link := self._links.read(request.path_params["token"])) is None:
            self._visits["invalid"] += 1
            raise Refusal(404, "invalid_link", "This is not a link that we gave out", HEADERS)
        if link.experiment not in self._live.experiments:
            await self._live.kafka.refreshed(LOOKUP_S)
        if not self._live.kafka.was_read:
            raise Refusal.unavailable("Kafka has not been reached yet, so no ad is known")
        experiment, now_ms = self._live.experiments.get(link.experiment), self._services.now_ms()
        # After the horizon its id may be forgotten, and a second visit would count again.
        if experiment is None or now_ms - link.decided_at >= experiment.horizon_ms:
            self._visits["expired"] += 1
            raise Refusal(410, "expired_link", "This link is too old", HEADERS)
        # A link from before a reset still leads to the ad, but the new counts are not its own.
        counts = is_a_person(request) and link.generation == experiment.generation
        self._visits["taken" if counts else "ignored"] += 1
        if counts:
            self.publisher.submit([encode(link.event(now_ms))])
        if request.method == "POST":
            return Response(status_code=204, headers=HEADERS)
        if not isinstance(link, ClickLink):
            return Response(PIXEL, headers=HEADERS, media_type="image/gif")
        if (ad := experiment.definition.ads.get(link.arm)) and ad.url:
            return RedirectResponse(ad.url, 302, HEADERS)
        return Response(status_code=204, headers=HEADERS)
