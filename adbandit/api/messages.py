"""The bodies of an ad server's two calls, and the check for misspelt fields."""

import secrets
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct

from optimizer.encoding import DECODE_ERRORS
from optimizer.errors import Unusable
from optimizer.events.codecs import Codec, decode, explain
from optimizer.events.messages import Click, Conversion, Decision, Impression, Request
from optimizer.experiments.experiment import Experiment
from optimizer.limits import Name

MAX_EVENTS_BYTES = 2**20
# How like a field's name another must be to count as misspelt. Events often carry fields of the caller's own.
REQUEST_LIKENESS, EVENT_LIKENESS = 0.7, 0.8


def _fresh_ids() -> Iterator[str]:
    """Many from one system call, since each call lets another thread take over the interpreter."""
    while True:
        digits = secrets.token_hex(16 * 1024)
        yield from (digits[start : start + 32] for start in range(0, len(digits), 32))


class DecideRequest(Request, tag="request"):
    """Asks which ad to show. An id is minted if none is given."""

    id: Name = msgspec.field(default_factory=_fresh_ids().__next__)


class Decisions(Struct):
    """The answer to a request with `slots`: a decision for each, in order."""

    decisions: list[Decision]


class Accepted(Struct):
    """Kafka has acknowledged this many events."""

    accepted: int


request_codec = Codec[DecideRequest](DecideRequest)
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def read_request(body: bytes, experiments: Mapping[str, Experiment]) -> Request:
    request = request_codec.decode(body, experiments)
    _refuse_misspelt(body, Request)
    return request


def read_event(value: bytes, experiments: Mapping[str, Experiment]) -> Impression | Click | Conversion:
    event = decode(value, experiments)
    if not isinstance(event, Impression | Click | Conversion):
        raise Unusable("invalid_field", "`type` must be impression, click or conversion")
    _refuse_misspelt(value, type(event))
    return event


def _refuse_misspelt(value: bytes, kind: type[Struct]) -> None:
    """Other unknown fields are ignored, but ignoring `eligble` would switch off the caller's targeting."""
    try:
        given = tuple(_decode_fields(value))
    except DECODE_ERRORS as error:
        raise explain(error) from None
    # Long lists of names are left out of the cache, which would hold on to them.
    if problem := (_misspelling if len(value) < 8192 else _misspelling.__wrapped__)(given, kind):
        raise Unusable("invalid_field", problem)


@lru_cache(256)
def _misspelling(given: tuple[str, ...], kind: type[Struct]) -> str | None:
    # A decision may be sent back whole as an event.
    likeness, extra = (REQUEST_LIKENESS, ()) if kind is Request else (EVENT_LIKENESS, Decision.__struct_fields__)
    missing = [field for field in kind.__struct_fields__ if field not in given]
    unknown = [name for name in given if name not in ("type", *kind.__struct_fields__, *extra) and len(name) < 20]
    for name in unknown[:50]:
        if close := get_close_matches(name.lower(), missing, 1, likeness):
            return f"There is no field `{name}`. Did you mean `{close[0]}`?"
    return None
