"""Turns the bytes of one of adbandit's own messages into a message, or says why it cannot."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from optimizer.encoding import DECODE_ERRORS
from optimizer.errors import Unusable
from optimizer.events.messages import Impression, Message, Request, Totals
from optimizer.events.times import text_to_ms
from optimizer.experiments.experiment import Experiment
from optimizer.experiments.names import composed, spelling
from optimizer.limits import MAX_RECORD_BYTES

Experiments = Mapping[str, Experiment]
NO_EXPERIMENTS: Experiments = {}
NAME_FIELDS = ("experiment", "id", "arm", "user", "order")
_BACKSLASH = ord("\\")
# Records are decoded this many at a time. One that needs care slows down only those.
_RUN = 256


class Codec[M: Message]:
    """Reads one type of message, or a union. A clean message takes one pass; any other is tidied first."""

    def __init__(self, message_type: Any) -> None:
        self._type = message_type
        self._decode_clean = msgspec.json.Decoder(message_type).decode

    def decode(self, value: bytes | None, experiments: Experiments = NO_EXPERIMENTS) -> M:
        """Names come back as `experiments` spells them. Raises `Unusable`."""
        if not value:
            raise Unusable("empty", "The record has no value")
        if len(value) > MAX_RECORD_BYTES:
            raise Unusable("too_large", f"The record has {len(value):,} bytes; the limit is {MAX_RECORD_BYTES:,}")
        try:
            message: M = self._decode_clean(value)
        except msgspec.ValidationError:
            message = self._decode_untidy(value)
        except DECODE_ERRORS as error:
            raise explain(error) from None
        if not _is_plain(value):
            respell(message, experiments)
        return message

    def decode_all(self, values: Sequence[bytes | None], experiments: Experiments) -> list[M | Unusable]:
        messages: list[M | Unusable] = []
        for first in range(0, len(values), _RUN):
            run = values[first : first + _RUN]
            messages += self._decode_if_clean(run) or decode_each(self.decode, run, experiments)
        return messages

    def _decode_if_clean(self, values: Sequence[Any]) -> list[M] | None:
        # A record with no value raises TypeError.
        with suppress(TypeError, *DECODE_ERRORS):
            if max(map(len, values)) <= MAX_RECORD_BYTES and _is_plain(b"".join(values)):
                return list(map(self._decode_clean, values))
        return None

    def _decode_untidy(self, value: bytes) -> M:
        try:
            fields = msgspec.json.decode(value)
            message: M = msgspec.convert(tidied(fields) if isinstance(fields, dict) else fields, self._type)
        except DECODE_ERRORS as error:
            raise explain(error) from None
        return message


_MESSAGES = Codec[Message](Message)
decode, decode_all = _MESSAGES.decode, _MESSAGES.decode_all


def decode_each[T](
    decode: Callable[[bytes | None, Experiments], T], values: Sequence[bytes | None], experiments: Experiments
) -> list[T | Unusable]:
    """The problem with a record stands in its message's place."""
    messages: list[T | Unusable] = []
    for value in values:
        try:
            messages.append(decode(value, experiments))
        except Unusable as problem:
            # A copy, because its traceback would keep all these messages until the next garbage collection.
            messages.append(Unusable(problem.reason, problem.detail, problem.record))
    return messages


def _is_plain(json: bytes) -> bool:
    """Whether every text in it is ASCII, and so has only one Unicode form."""
    return json.isascii() and _BACKSLASH not in json


def tidied(fields: dict[str, Any]) -> dict[str, Any]:
    """Rewrites the spellings that can mean only one thing: an integer for a name, an ISO time, "" for no user."""
    fields |= {key: name_text(fields[key]) for key in NAME_FIELDS if key in fields}
    fields |= {key: None for key in ("user", "order") if fields.get(key) == ""}
    if isinstance(eligible := fields.get("eligible"), list):
        fields["eligible"] = [name_text(arm) for arm in eligible]
    # OpenFeature's metadata is flat, so it carries a decision's context as JSON text.
    if isinstance(context := fields.get("context"), str):
        with suppress(*DECODE_ERRORS):
            fields["context"] = msgspec.json.decode(context)
    if isinstance(ts := fields.get("ts"), str):
        try:
            fields["ts"] = int(ts) if ts.isdigit() else text_to_ms(ts)
        except ValueError:
            raise Unusable("invalid_field", f"`ts`: {ts[:40]!r} is neither an ISO 8601 time nor a number") from None
    return fields


def name_text(value: object) -> object:
    """A float is left to be refused, since a long id loses digits in one."""
    return str(value) if type(value) is int else value


def respell(message: Message, experiments: Experiments) -> None:
    """Puts its names in the Unicode form in which they are stored. Ids and users are not names, and stay."""
    if message.experiment is None:
        return
    message.experiment = spelling(message.experiment, experiments)
    experiment = experiments.get(message.experiment)
    arms = experiment.codes if experiment else {}
    if isinstance(message, Impression | Totals):
        message.arm = spelling(message.arm, arms)
    if isinstance(message, Impression | Request) and message.eligible:
        message.eligible = tuple(spelling(arm, arms) for arm in message.eligible)
    if isinstance(message, Impression | Request | Totals) and message.context:
        message.context = {
            composed(feature): composed(value) if isinstance(value, str) else value
            for feature, value in message.context.items()
        }


def explain(error: Exception) -> Unusable:
    if isinstance(error, msgspec.ValidationError):
        # The message may quote a field's value, which has no bound but the record's.
        return Unusable("invalid_field", str(error)[-300:])
    return Unusable("invalid_json", "JSON is nested too deeply" if isinstance(error, RecursionError) else str(error))


class Envelope(msgspec.Struct):
    """What can still be read of a record that is not a valid message."""

    type: object = None
    experiment: object = None
    id: object = None


def envelope_of(value: bytes | None, experiments: Experiments = NO_EXPERIMENTS) -> Envelope:
    with suppress(*DECODE_ERRORS):
        found = msgspec.json.decode(value or b"", type=Envelope)
        name = name_text(found.experiment)
        return Envelope(found.type, spelling(name, experiments) if isinstance(name, str) else name, name_text(found.id))
    return Envelope()
