"""Turns a record's bytes into a message, or says why it cannot."""

import msgspec

from optimizer.encoding import DECODE_ERRORS
from optimizer.errors import Unusable
from optimizer.events.messages import Message
from optimizer.limits import MAX_RECORD_BYTES

_decode_message = msgspec.json.Decoder(Message).decode


class Envelope(msgspec.Struct):
    """What can still be read of a record that is not a valid message."""

    type: object = None
    experiment: object = None
    id: object = None


def decode(value: bytes | None) -> Message:
    if not value:
        raise Unusable("empty", "The record has no value")
    if len(value) > MAX_RECORD_BYTES:
        raise Unusable("too_large", f"The record has {len(value):,} bytes; the limit is {MAX_RECORD_BYTES:,}")
    try:
        message: Message = _decode_message(value)
    except DECODE_ERRORS as error:
        raise explain(error) from None
    return message


def explain(error: Exception) -> Unusable:
    if isinstance(error, msgspec.ValidationError):
        # The message may quote a field's value, which has no bound but the record's.
        return Unusable("invalid_field", str(error)[-300:])
    return Unusable("invalid_json", "JSON is nested too deeply" if isinstance(error, RecursionError) else str(error))


def envelope_of(value: bytes | None) -> Envelope:
    try:
        return msgspec.json.decode(value or b"", type=Envelope)
    except DECODE_ERRORS:
        return Envelope()


def unknown_experiment(name: str) -> Unusable:
    return Unusable("unknown_experiment", f"`experiment`: there is no experiment named {name!r}")
