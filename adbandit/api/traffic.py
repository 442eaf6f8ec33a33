"""The two calls that an ad server makes: decide, and report events."""

import asyncio
import secrets
from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct

from adbandit.api.live import Live
from adbandit.api.publisher import Publisher
from adbandit.api.replies import Refusal
from monitoring.metrics.server import ServerMetrics
from optimizer.encoding import DECODE_ERRORS, encode
from optimizer.errors import Unusable
from optimizer.events.admit import admit
from optimizer.events.codecs import decode, explain
from optimizer.events.messages import Click, Impression, Request
from optimizer.limits import Name
from optimizer.services import Services

MAX_EVENTS_BYTES = 2**20
BUFFER_BYTES = 8 * 2**20
DECISION_LINGER_S = 0.01
ACKNOWLEDGE_S = 5
# A name that we do not know may have been applied a moment ago.
LOOKUP_FOR_DECISION_S = 0.05
LOOKUP_FOR_EVENTS_S = 2


def _fresh_ids() -> Iterator[str]:
    """Many from one system call, since each call lets another thread take over the interpreter."""
    while True:
        digits = secrets.token_hex(16 * 1024)
        yield from (digits[start : start + 32] for start in range(0, len(digits), 32))


class DecideRequest(Request, tag="request"):
    """Asks which ad to show. An id is minted if none is given."""

    id: Name = msgspec.field(default_factory=_fresh_ids().__next__)


class Accepted(Struct):
    """Kafka has acknowledged this many events."""

    accepted: int


_decode_request = msgspec.json.Decoder(DecideRequest).decode
_decode_list = msgspec.json.Decoder(list[Raw]).decode


class Traffic:
    def __init__(self, services: Services, live: Live, metrics: ServerMetrics) -> None:
        log, topics = services.log, services.topics
        self._services, self._live, self._metrics = services, live, metrics
        self._decisions = Publisher(log, topics.decisions, BUFFER_BYTES, DECISION_LINGER_S, metrics.dropped.inc)
        self._events = Publisher(log, topics.events[0], BUFFER_BYTES, 0, lambda _: None)
        self.publishers = self._decisions, self._events

    async def decide(self, body: bytes) -> bytes:
        try:
            request = _decode_request(body)
        except DECODE_ERRORS as error:
            raise Refusal.of(explain(error)) from None
        if request.experiment not in self._live.experiments:
            await self._live.kafka.refreshed(LOOKUP_FOR_DECISION_S)
            if not self._live.kafka.was_read:
                raise Refusal.unavailable("Kafka has not been reached yet, so no experiment is known")
        decision = self._live.decide(request)
        self._metrics.decisions[decision.stale] += 1
        answer = encode(decision)
        self._decisions.submit([answer])
        return answer

    async def accept(self, body: bytes) -> bytes:
        """All of the events or none. After a 503 some may still arrive; sending them again is safe."""
        is_list = body.lstrip().startswith(b"[")
        try:
            values = [bytes(raw) for raw in _decode_list(body)] if is_list else [body]
        except DECODE_ERRORS as error:
            raise Refusal.of(explain(error)) from None
        refusal = self._first_fault(values, is_list)
        if refusal and refusal.problem.error in ("unknown_experiment", "unknown_arm"):
            if not await self._live.kafka.refreshed(LOOKUP_FOR_EVENTS_S):
                raise self._unavailable(values)
            refusal = self._first_fault(values, is_list)
        if refusal:
            raise refusal
        if values and not await self._acknowledged(values):
            raise self._unavailable(values)
        self._metrics.accepted.inc(len(values))
        return encode(Accepted(len(values)))

    def _first_fault(self, values: list[bytes], is_list: bool) -> Refusal | None:
        experiments, now_ms = self._live.experiments, self._services.now_ms()
        for index, value in enumerate(values):
            try:
                event = decode(value)
                if not isinstance(event, Impression | Click):
                    raise Unusable("invalid_field", "`type` must be impression or click")
                admit(event, experiments, now_ms, now_ms)
            except Unusable as unusable:
                return Refusal.of(unusable, f"Event [{index}]: " if is_list else "")
        return None

    async def _acknowledged(self, values: list[bytes]) -> bool:
        if self._live.kafka.is_away or (delivered := self._events.submit(values)) is None:
            return False
        await asyncio.wait([delivered], timeout=ACKNOWLEDGE_S)
        return delivered.done() and delivered.result()

    def _unavailable(self, values: list[bytes]) -> Refusal:
        self._metrics.unavailable.inc(len(values))
        return Refusal.unavailable("Kafka did not accept the events. Send them again: none counts twice")
