"""The Log port: what the optimizer needs from Kafka.

Any method may raise `Unavailable` when its server is away, and `AdbanditError` when it refuses us.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

# Returns epoch seconds.
Clock = Callable[[], float]


class Partition(NamedTuple):
    """The topic's id tells a recreated topic from the one whose offsets we stored."""

    topic: str
    topic_id: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


@dataclass(slots=True)
class Records:
    """One partition's records, in order and never empty. Offsets may have gaps."""

    partition: Partition
    offsets: list[int]
    times: list[int]
    values: list[bytes | None]
    # Empty unless the reader was asked for keys.
    keys: Sequence[bytes | None] = ()

    def cut(self, start: int, stop: int) -> "Records":
        """By place in the lists, not by offset."""
        if start == 0 and stop >= len(self.offsets):
            return self
        span = slice(start, stop)
        return Records(self.partition, self.offsets[span], self.times[span], self.values[span], self.keys[span])

    def __iter__(self) -> Iterator[Any]:
        return iter((self.partition, self.offsets, self.times, self.values))


class Reader(Protocol):
    """Reads committed records, only from where `seek` put it."""

    def assignment(self) -> Collection[tuple[str, int]]:
        """The topic and number of each partition that the group has given this reader."""

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        """Outside a group, this also chooses the partitions."""

    def poll(self, limit: int, timeout: float) -> list[Records]:
        """Raises `OutOfStep` after a rebalance, or when a position is no longer in the log."""

    def positions(self) -> dict[Partition, int]:
        """Where each partition will be read next: past all that `poll` returned, and any gap behind it."""

    def commit(self, offsets: Mapping[Partition, int], wait: bool) -> None:
        """Set the group's offsets, as best it can."""

    def close(self) -> None: ...


class Writer(Protocol):
    def send(self, partition: Partition, values: Sequence[bytes | None], key: bytes | None = None) -> None:
        """Queue records. The caller bounds the queue by calling `flush`.

        Only the first send to a topic, or the first after a failure, may wait for the log.
        """

    def flush(self) -> None:
        """Return only if every record sent since the last call was acknowledged."""

    def close(self) -> None: ...


class Log(Protocol):
    def partitions(self, topic: str) -> list[Partition]:
        """In order. Empty if there is no such topic."""

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None: ...

    def delete(self, topics: Sequence[str], group: str) -> None: ...

    def config(self, topic: str) -> dict[str, str]: ...

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Where a reader stops for now: at the end, or at the first open transaction."""

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Leaves out partitions that have none."""

    def reader(self, with_keys: bool = False) -> Reader: ...

    def group_reader(self, group: str, topics: Sequence[str]) -> Reader: ...

    def writer(self) -> Writer: ...

    def close(self) -> None: ...
