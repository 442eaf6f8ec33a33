"""Turns a value in someone else's record into the value of an event's field. Each raises ValueError if it cannot."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import msgspec

from optimizer.encoding import encode
from optimizer.events.codecs import NAME_FIELDS, name_text
from optimizer.events.messages import Event
from optimizer.events.times import epoch_to_ms, text_to_ms
from optimizer.experiments.names import composed
from optimizer.experiments.source import CONTEXT
from optimizer.limits import MAX_NAME_LENGTH, Name

Converter = Callable[[Any], Any]


def converter(event_type: type[Event], field: str, zone: tzinfo) -> Converter:
    """None and "" both stand for no value."""
    if field.startswith(CONTEXT):
        return _feature
    if field in ("ts", "decided_at"):
        return _time_in(zone)
    (declared,) = (each.type for each in msgspec.structs.fields(event_type) if each.name == field)
    if field == "experiment":
        declared = Name | None
    # Going through JSON applies the field's own limits, reads numbers in text, and takes Avro's decimals and UUIDs.
    decode = msgspec.json.Decoder(declared, strict=False).decode

    def checked(value: object) -> Any:
        return decode(encode(None if value == "" else value))

    def name(value: object) -> Any:
        if type(value) is str and 0 < len(value) <= MAX_NAME_LENGTH:
            return value
        return checked(name_text(value))

    def names(value: object) -> Any:
        return checked([name_text(each) for each in value] if isinstance(value, list) else value)

    return name if field in NAME_FIELDS else names if field == "eligible" else checked


def scalar_text(value: object) -> str | None:
    """So that 7, 7.0 and "7" are one value, as are true and "true". None for what is not a single value."""
    if type(value) is str:
        return value if value.isascii() else composed(value)
    if value is None or isinstance(value, dict | list | msgspec.Struct):
        return None
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _feature(value: object) -> str | None:
    text = scalar_text(value)
    if value is not None and (text is None or len(text) > MAX_NAME_LENGTH):
        raise ValueError(f"Expected a number, a boolean or text of at most {MAX_NAME_LENGTH} characters")
    return text


def _time_in(zone: tzinfo) -> Converter:
    def time(value: Any) -> int | None:
        try:
            if type(value) is str and value[4:5] == "-":
                return text_to_ms(value, zone)
            if type(value) is int or type(value) is float:
                return epoch_to_ms(value)
            if value is None or value == "":
                return None
            # Avro gives datetimes and decimals, and the text of both reads well.
            return epoch_to_ms(float(value)) if type(value) is str else time(str(value))
        except ValueError, OverflowError:
            raise ValueError("Expected an ISO 8601 time, or an epoch time in s, ms, µs or ns") from None

    return time
