"""Reads a fixed stretch of a log, outside any consumer group."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain

from optimizer.errors import OutOfStep, Unavailable
from optimizer.stream.ports import Log, Partition, Reader, Records

BATCH_RECORDS = 20_000
STALL_S = 10


def scan(reader: Reader, starts: Mapping[Partition, int], ends: Mapping[Partition, int]) -> Iterator[Records]:
    return chain.from_iterable(scan_polls(reader, starts, ends))


def scan_polls(
    reader: Reader, starts: Mapping[Partition, int], ends: Mapping[Partition, int]
) -> Iterator[list[Records]]:
    """The records that each poll brings, of all partitions together."""
    unread = {partition: start for partition, start in starts.items() if start < ends[partition]}
    if not unread:
        return
    reader.seek(unread)
    last_progress = time.monotonic()
    while unread:
        try:
            batch = reader.poll(BATCH_RECORDS, 0.1)
            positions = reader.positions()
        except OutOfStep:
            raise Unavailable(f"Kafka dropped records of {next(iter(unread)).topic} as they were read") from None
        within = (records.cut(0, bisect_left(records.offsets, ends[records.partition])) for records in batch)
        if wanted := [records for records in within if records.offsets]:
            yield wanted
        if any(positions[partition] != position for partition, position in unread.items()):
            last_progress = time.monotonic()
        elif time.monotonic() - last_progress > STALL_S:
            raise Unavailable(f"Kafka stopped sending the records of {next(iter(unread))}")
        unread = {partition: positions[partition] for partition in unread if positions[partition] < ends[partition]}


def scan_retained(log: Log, partitions: Sequence[Partition], last: int | None = None) -> Iterator[Records]:
    starts, ends = log.starts(partitions), log.ends(partitions)
    if last is not None:
        starts = {partition: max(start, ends[partition] - last) for partition, start in starts.items()}
    if starts != ends:
        with closing(log.reader()) as reader:
            yield from scan(reader, starts, ends)


def partitions_of(log: Log, *topics: str) -> list[Partition]:
    """Raises `Unavailable` for a missing topic, which may be about to be created."""
    partitions = []
    for topic in topics:
        if not (found := log.partitions(topic)):
            raise Unavailable(f"Kafka has no topic {topic}: `adbandit apply` creates it")
        partitions += found
    return partitions
