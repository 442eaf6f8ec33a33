"""Copies of the counts in Kafka, from which Redis is restored however many events have expired."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import NamedTuple, Self

import lz4.frame
import msgspec
from msgspec import Struct

from optimizer.counts.counts import Counts
from optimizer.counts.journal import fold
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import Experiment
from optimizer.stream.ports import Log, Partition
from optimizer.stream.scan import scan
from optimizer.stream.store import Lineage, ShardImage, Store

# Under the smallest limit on a batch that brokers are commonly given.
PART_BYTES = 90_000
FORMAT = 2
_FIRST_LOOK_BACK = 4


class Checkpoint(Struct, dict=True):
    taken_at: int
    lineage: Lineage
    shards: list[ShardImage]

    @classmethod
    def of(cls, store: Store, now_ms: int) -> Self:
        """Raises `OutOfStep` while there is no state."""
        return cls(now_ms, store.offsets().lineage, store.images())

    @cached_property
    def learned(self) -> dict[Partition, tuple[int, ...]]:
        """Each shard's offset. Only the events that a shard had learned are in its counts."""
        shards = [dict(shard.learned) for shard in self.shards]
        partitions = {partition for shard in shards for partition in shard}
        return {partition: tuple(shard.get(partition, 0) for shard in shards) for partition in sorted(partitions)}

    def counts(self, experiment: Experiment) -> Counts:
        whole = Counts()
        for shard in self.shards:
            snapshot, journal = shard.counts.get(experiment.token, (b"", b""))
            part = Counts.from_snapshot(snapshot)
            fold(part, journal, experiment)
            whole = part if shard is self.shards[0] else whole.merge(part)
        return whole

    def marks(self, token: str) -> dict[bytes, bytes]:
        """The pages of marks that any shard had set."""
        pages: dict[bytes, bytes] = {}
        for name, page in (item for shard in self.shards for item in shard.marks.get(token, {}).items()):
            other = pages.get(name, b"")
            both = int.from_bytes(page, "little") | int.from_bytes(other, "little")
            pages[name] = both.to_bytes(max(len(page), len(other)), "little")
        return pages

    def adds_to(self, older: Checkpoint) -> bool:
        """False if nothing has changed, or if this is of a Redis that went back in time."""
        moved_on = older.learned != self.learned and not older.is_ahead_of(self.learned)
        return moved_on or older.lineage.gaps != self.lineage.gaps

    def is_ahead_of(self, learned: dict[Partition, tuple[int, ...]]) -> bool:
        return any(min(offsets) > min(learned.get(partition, (0,))) for partition, offsets in self.learned.items())


class _Key(NamedTuple):
    format: int
    name: str
    part: int
    parts: int


class _Written(NamedTuple):
    """The records of one checkpoint, some of which may be missing."""

    first_offset: int
    values: dict[_Key, bytes]

    @property
    def is_whole(self) -> bool:
        return any(len(self.values) == key.parts for key in self.values)

    def decoded(self) -> Checkpoint:
        keys = sorted(self.values)
        if keys[0].format != FORMAT:
            raise AdbanditError(f"The last checkpoint has format {keys[0].format}: run the release that wrote it.")
        return msgspec.msgpack.decode(
            lz4.frame.decompress(b"".join(map(self.values.__getitem__, keys))), type=Checkpoint
        )


_decode_key = msgspec.json.Decoder(tuple[str, _Key]).decode


def last_checkpoint(log: Log, topic: str) -> Checkpoint | None:
    whole = [written for written in _latest(log, topic, 1) if written.is_whole]
    return whole[-1].decoded() if whole else None


def write_checkpoint(log: Log, topic: str, checkpoint: Checkpoint) -> None:
    """Does nothing if the last one has counted as much or more. Keeps that one, and deletes those before it."""
    found = _latest(log, topic, 2)
    last = next((written for written in reversed(found) if written.is_whole), None)
    if last and not checkpoint.adds_to(last.decoded()):
        return
    packed, name = lz4.frame.compress(msgspec.msgpack.encode(checkpoint)), secrets.token_hex(8)
    starts = range(0, len(packed), PART_BYTES)
    parts = {_Key(FORMAT, name, n, len(starts)): packed[at : at + PART_BYTES] for n, at in enumerate(starts)}
    outdated = [key for written in found if last and written.first_offset < last.first_offset for key in written.values]
    for partition in log.partitions(topic)[:1]:
        with closing(log.writer()) as writer:
            for records in (parts, dict.fromkeys(outdated)):
                for key, value in records.items():
                    writer.send(partition, [value], msgspec.json.encode(("checkpoint", key)))
                writer.flush()


def _latest(log: Log, topic: str, wanted: int) -> list[_Written]:
    """Oldest first. It reads back from the end until this many are whole, since compaction may be far behind."""
    found: list[_Written] = []
    for partition in log.partitions(topic)[:1]:
        start, end, reach = log.starts([partition])[partition], log.ends([partition])[partition], _FIRST_LOOK_BACK
        while start < end:
            found = list(_written_between(log, partition, max(end - reach, start), end))
            if end - reach <= start or sum(written.is_whole for written in found) >= wanted:
                break
            reach *= 4
    return found


def _written_between(log: Log, partition: Partition, start: int, end: int) -> Iterator[_Written]:
    first_offsets: dict[str, int] = {}
    values: defaultdict[str, dict[_Key, bytes]] = defaultdict(dict)
    with closing(log.reader(with_keys=True)) as reader:
        for records in scan(reader, {partition: start}, {partition: end}):
            for offset, raw_key, value in zip(records.offsets, records.keys, records.values, strict=True):
                # A topic with one partition also holds the records of files.
                with suppress(msgspec.DecodeError):
                    key = _decode_key(raw_key or b"")[1]
                    first_offsets.setdefault(key.name, offset)
                    if value is None:
                        values[key.name].pop(key, None)
                    else:
                        values[key.name][key] = value
    return (_Written(offset, values[name]) for name, offset in first_offsets.items())
