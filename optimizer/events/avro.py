"""Reads Avro as Confluent's serializers write it: a zero byte, a schema's id in a registry, and the record."""

import json
from collections.abc import Sequence
from io import BytesIO
from typing import Any, Protocol

from optimizer.errors import Unavailable, Unusable

FRAME_BYTES = 5
NOTHING_KEPT = b"{}"


class Registry(Protocol):
    def schemas(self, schema_id: int) -> Sequence[str] | None:
        """The Avro schema with this id, after those it refers to. None if the registry says that it has none.

        The worker calls it once for each new id, and waits. Any other failure raises `Unavailable`.
        """

    def close(self) -> None: ...


class AvroReader:
    def __init__(self, registry: Registry | None) -> None:
        # Imported here, so that a process with no Avro source does not pay for it.
        import fastavro

        self._fastavro = fastavro
        self._registry = registry
        self._schemas: dict[bytes, Any] = {}

    def read(self, value: bytes) -> object:
        """Each record is read with the schema that wrote it, so a topic's schema may change at any point."""
        if len(value) < FRAME_BYTES or value[0] != 0:
            raise Unusable("invalid_avro", "The record does not start with a schema registry's id", NOTHING_KEPT)
        frame = value[:FRAME_BYTES]
        if frame not in self._schemas:
            self._schemas[frame] = self._fetch(int.from_bytes(frame))
        try:
            return self._fastavro.schemaless_reader(BytesIO(value[FRAME_BYTES:]), self._schemas[frame])
        # Damaged bytes raise errors of many types, whose text may quote the record.
        except Exception:
            detail = f"The record does not fit its schema, which has id {int.from_bytes(frame)}"
            raise Unusable("invalid_avro", detail, NOTHING_KEPT) from None

    def _fetch(self, schema_id: int) -> Any:
        if self._registry is None:
            raise Unavailable("An Avro source needs a schema registry: pass --schema-registry")
        if not (texts := self._registry.schemas(schema_id)):
            raise Unusable("invalid_avro", f"The registry has no Avro schema with id {schema_id}", NOTHING_KEPT)
        named: dict[str, Any] = {}
        try:
            return [self._fastavro.parse_schema(json.loads(text), named) for text in texts][-1]
        except (ValueError, self._fastavro.schema.SchemaParseException) as error:
            raise Unusable("invalid_avro", f"Schema {schema_id} cannot be read: {error}"[:300], NOTHING_KEPT) from None
