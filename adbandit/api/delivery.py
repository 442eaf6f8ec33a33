"""All that an ad server and its visitors call: decisions, events, tracking links and OpenFeature."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec import Raw
from prometheus_client import CollectorRegistry
from starlette.routing import Route

from adbandit.api import links as tracking_links
from adbandit.api import ofrep
from adbandit.api.links import Links
from adbandit.api.live import Live
from adbandit.api.messages import Accepted, Decisions, read_event, read_request
from adbandit.api.publisher import Publisher
from adbandit.api.replies import Refusal
from adbandit.api.tracking import Tracking
from monitoring.metrics.server import ServerMetrics
from optimizer.encoding import DECODE_ERRORS, encode
from optimizer.errors import Unusable
from optimizer.events.admit import admit
from optimizer.events.codecs import explain
from optimizer.events.messages import Decision, Request
from optimizer.services import Services

BUFFER_BYTES = 8 * 2**20
# Callers do not wait for a decision's copy in Kafka, and each write to it costs as much as thirty decisions.
DECISION_LINGER_S = 0.05
ACKNOWLEDGE_S = 5
# A name that we do not know may have been applied a moment ago.
LOOKUP_FOR_EVENTS_S = 2

_decode_list = msgspec.json.Decoder(list[Raw]).decode


class Delivery:
    def __init__(self, services: Services, registry: CollectorRegistry, links: Links | None = None) -> None:
        log, topics = services.log, services.topics
        self.live = Live(services)
        self._services, self._links, self._metrics = services, links, ServerMetrics(registry)
        self._decisions = Publisher(log, topics.decisions, BUFFER_BYTES, DECISION_LINGER_S, self._metrics.dropped.inc)
        self._events = Publisher(log, topics.events[0], BUFFER_BYTES, 0, lambda _: None)
        self._tracking = Tracking(services, self.live, links, self._metrics)
        self.routes = [
            Route(tracking_links.PREFIX + "{token:path}", self._tracking.visit, methods=["GET", "POST"]),
            Route(ofrep.PREFIX + "{name:path}", ofrep.Ofrep(self.live, self.answer).evaluate, methods=["POST"]),
        ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On leaving, each publisher tries once more to send what it holds."""
        publishers = self._decisions, self._events, self._tracking.publisher
        async with asyncio.TaskGroup() as tasks:
            for publisher in publishers:
                tasks.create_task(publisher.run())
            async with self.live.running():
                yield
            for publisher in publishers:
                publisher.stop()

    async def decide(self, body: bytes) -> bytes:
        try:
            request = read_request(body, self.live.experiments)
        except Unusable as unusable:
            raise Refusal.of(unusable) from None
        decisions = await self.live.decide(request)
        written = self._give_out(decisions)
        return encode(Decisions(decisions)) if request.slots else written[0]

    async def answer(self, request: Request) -> list[Decision]:
        decisions = await self.live.decide(request)
        self._give_out(decisions)
        return decisions

    def _give_out(self, decisions: list[Decision]) -> list[bytes]:
        """Adds their links and queues them for their topic. Returns each as JSON."""
        if self._links and (experiment := self.live.experiments.get(decisions[0].experiment)):
            for decision in decisions:
                self._links.add_to(decision, experiment)
        self._metrics.decisions[decisions[0].stale] += len(decisions)
        self._decisions.submit(written := list(map(encode, decisions)))
        return written

    async def accept(self, body: bytes) -> bytes:
        """All of the events or none. After a 503 some may still arrive; sending them again is safe."""
        is_list = body.lstrip().startswith(b"[")
        try:
            values = [bytes(raw) for raw in _decode_list(body)] if is_list else [body]
        except DECODE_ERRORS as error:
            raise Refusal.of(explain(error)) from None
        refusal = self._first_fault(values, is_list)
        if refusal and refusal.problem.error in ("unknown_experiment", "unknown_arm"):
            if not await self.live.kafka.refreshed(LOOKUP_FOR_EVENTS_S):
                raise self._unavailable(values)
            refusal = self._first_fault(values, is_list)
        if refusal:
            raise refusal
        if values and not await self._acknowledged(values):
            raise self._unavailable(values)
        self._metrics.accepted.inc(len(values))
        return encode(Accepted(len(values)))

    def _first_fault(self, values: list[bytes], is_list: bool) -> Refusal | None:
        experiments, now_ms = self.live.experiments, self._services.now_ms()
        for index, value in enumerate(values):
            try:
                admit(read_event(value, experiments), experiments, now_ms, now_ms)
            except Unusable as unusable:
                if unusable.reason == "unknown_arm":
                    unusable.detail += ". To report an ad of your own, make it the experiment's `fallback`"
                return Refusal.of(unusable, f"Event [{index}]: " if is_list else "")
        return None

    async def _acknowledged(self, values: list[bytes]) -> bool:
        if self.live.kafka.is_away or (delivered := self._events.submit(values)) is None:
            return False
        await asyncio.wait([delivered], timeout=ACKNOWLEDGE_S)
        return delivered.done() and delivered.result()

    def _unavailable(self, values: list[bytes]) -> Refusal:
        self._metrics.unavailable.inc(len(values))
        return Refusal.unavailable("Kafka did not accept the events. Send them again: none counts twice")
