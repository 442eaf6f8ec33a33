"""The Log port inside one process, for the embedded demo. A group has one member."""

import threading
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from optimizer.errors import OutOfStep, Unavailable
from optimizer.stream.ports import Clock, Partition, Records

# An endless demo must not grow without bound, so old records expire by count.
RETAINED_RECORDS = 200_000


@dataclass
class _Stored:
    start: int = 0
    times: list[int] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.start + len(self.values)


class MemoryLog:
    def __init__(self, clock: Clock) -> None:
        self.changed = threading.Condition()
        self.stored: dict[Partition, _Stored] = {}
        self.groups: dict[str, dict[Partition, int]] = {}
        self._clock = clock
        self._topics: dict[str, list[Partition]] = {}
        self._configs: dict[str, dict[str, str]] = {}

    def partitions(self, topic: str) -> list[Partition]:
        return self._topics.get(topic, [])

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        if topic not in self._topics:
            topic_id = str(uuid.uuid4())
            created = [Partition(topic, topic_id, number) for number in range(partitions)]
            self.stored |= {partition: _Stored() for partition in created}
            self._topics[topic], self._configs[topic] = created, dict(config)

    def delete(self, topics: Sequence[str], group: str) -> None:
        for topic in topics:
            for partition in self._topics.pop(topic, []):
                del self.stored[partition]
        self.groups.pop(group, None)

    def config(self, topic: str) -> dict[str, str]:
        return self._configs[topic]

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {partition: self.stored[partition].start for partition in partitions}

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self.changed:
            return {partition: self.stored[partition].end for partition in partitions}

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {p: offset for p, offset in self.groups.get(group, {}).items() if p in partitions}

    def reader(self, with_keys: bool = False) -> _Reader:
        return _Reader(self, "", (), with_keys)

    def group_reader(self, group: str, topics: Sequence[str]) -> _Reader:
        return _Reader(self, group, topics)

    def writer(self) -> MemoryLog:
        return self

    def send(self, partition: Partition, values: Sequence[bytes | None], key: bytes | None = None) -> None:
        if partition not in self.stored:
            raise Unavailable(f"There is no partition {partition}")
        with self.changed:
            stored = self.stored[partition]
            if len(stored.values) > 2 * RETAINED_RECORDS:
                del stored.times[:RETAINED_RECORDS], stored.values[:RETAINED_RECORDS], stored.keys[:RETAINED_RECORDS]
                stored.start += RETAINED_RECORDS
            stored.times += [int(self._clock() * 1000)] * len(values)
            stored.values += values
            stored.keys += [key] * len(values)
            self.changed.notify_all()

    def flush(self) -> None:
        """Records are stored as they are sent."""

    def close(self) -> None:
        """There is nothing to release."""


class _Reader:
    def __init__(self, log: MemoryLog, group: str, topics: Sequence[str], with_keys: bool = False) -> None:
        self._log = log
        self._with_keys = with_keys
        self._group = group
        self._topics = topics
        self._positions: dict[Partition, int] = {}

    def assignment(self) -> Collection[tuple[str, int]]:
        return {(topic, p.number) for topic in self._topics for p in self._log.partitions(topic)}

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        self._positions = dict(offsets)

    def poll(self, limit: int, timeout: float) -> list[Records]:
        if self._group and len(self._positions) != len(self.assignment()):
            raise OutOfStep
        with self._log.changed:
            return self._log.changed.wait_for(lambda: self._take(limit), timeout)

    def _take(self, limit: int) -> list[Records]:
        taken = []
        for partition, position in self._positions.items():
            stored = self._log.stored[partition]
            if not stored.start <= position <= stored.end:
                raise OutOfStep
            if offsets := range(position, min(stored.end, position + limit)):
                span = slice(offsets.start - stored.start, offsets.stop - stored.start)
                keys = stored.keys[span] if self._with_keys else ()
                taken.append(Records(partition, offsets, np.array(stored.times[span]), stored.values[span], keys))
                self._positions[partition] = offsets.stop
                limit -= len(offsets)
        return taken

    def positions(self) -> dict[Partition, int]:
        return dict(self._positions)

    def commit(self, offsets: Mapping[Partition, int], wait: bool) -> None:
        self._log.groups.setdefault(self._group, {}).update(offsets)

    def close(self) -> None:
        """There is nothing to release."""
