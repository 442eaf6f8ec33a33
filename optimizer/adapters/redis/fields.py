"""Partitions as fields of Redis hashes."""

from collections.abc import Iterable, Iterator
from typing import Any

from optimizer.stream.ports import Partition


def field_of(partition: Partition) -> str:
    return " ".join(map(str, partition if partition.source else partition[:3]))


def partition_of(field: bytes) -> Partition:
    topic, topic_id, number, *source = field.decode().split(" ", 3)
    return Partition(topic, topic_id, int(number), *source)


def pairs(flat: list[Any]) -> Iterator[tuple[Any, Any]]:
    """A script returns a hash as its fields and values in turn."""
    return zip(flat[::2], flat[1::2], strict=True)


def by_partition(stored: Iterable[tuple[bytes, bytes]]) -> dict[Partition, int]:
    return {partition_of(field): int(number) for field, number in stored}
