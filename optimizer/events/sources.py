"""Turns the records of a source's topic into events."""

from collections.abc import Callable

import msgspec

from optimizer.encoding import DECODE_ERRORS
from optimizer.errors import Unusable
from optimizer.events.avro import FRAME_BYTES, NOTHING_KEPT, AvroReader, Registry
from optimizer.events.codecs import Experiments, explain, respell
from optimizer.events.mapping import FieldMapping, Skipped
from optimizer.events.messages import Event, Impression
from optimizer.events.shortcut import shortcut
from optimizer.experiments.source import Source

SourceCodec = Callable[[bytes | None, Experiments], Event | None]


def source_codec(source: Source, registry: Registry | None) -> SourceCodec:
    """The codec returns None for a record that is not ours.

    It raises `Unusable`, whose `record` holds only mapped fields, or `Unavailable` while the registry is away.
    """
    mapping, read_record = FieldMapping(source), record_reader(source, registry)

    def decode(value: bytes | None, experiments: Experiments) -> Event | None:
        event = mapping.read(read_record(value), experiments) if value else None
        return None if isinstance(event, Skipped) else event

    return _with_shortcut(mapping, decode) if source.format == "json" else decode


def _with_shortcut(mapping: FieldMapping, decode: SourceCodec) -> SourceCodec:
    read_quickly = shortcut(mapping)

    def decode_json(value: bytes | None, experiments: Experiments) -> Event | None:
        if not value:
            return None
        try:
            event = read_quickly(value if value[0] else value[FRAME_BYTES:])
        except ValueError, RecursionError:
            return decode(value, experiments)
        if event is None:
            return None
        name = event.experiment
        if type(event) is Impression:
            if name is None:
                return None
            if event.eligible or not (event.arm.isascii() and name.isascii()):
                respell(event, experiments)
        elif name and not name.isascii():
            respell(event, experiments)
        return event

    return decode_json


def record_reader(source: Source, registry: Registry | None) -> Callable[[bytes], object]:
    return AvroReader(registry).read if source.format == "avro" else _read_json


def _read_json(value: bytes) -> object:
    try:
        # No JSON starts with a zero byte, and a schema registry's frame always does.
        return msgspec.json.decode(value if value[0] else value[FRAME_BYTES:])
    except DECODE_ERRORS as error:
        unusable = explain(error)
        raise Unusable(unusable.reason, unusable.detail, NOTHING_KEPT) from None
