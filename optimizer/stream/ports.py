"""The Log port: what the optimizer needs from Kafka.

Any method may raise `Unavailable` when its server is away, and `AdbanditError` when it refuses us.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

# The command line imports this module, and would start slowly with numpy.
if TYPE_CHECKING:
    from optimizer.arrays import Ints

# Returns epoch seconds.
Clock = Callable[[], float]


class Partition(NamedTuple):
    """The topic's id tells a recreated topic from the one whose offsets we stored."""

    topic: str
    topic_id: str
    number: int
    # Each source that reads a topic has offsets of its own. Adapters only ever see this empty.
    source: str = ""

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


@dataclass(slots=True)
class Records:
    """One partition's records, in order and never empty. Offsets may have gaps."""

    partition: Partition
    offsets: Sequence[int]
    times: Ints
    values: list[bytes | None]
    # Empty unless the reader was asked for keys.
    keys: Sequence[bytes | None] = ()

    def cut(self, start: int, stop: int) -> Records:
        """By place in the lists, not by offset."""
        if start == 0 and stop >= len(self.offsets):
            return self
        span = slice(start, stop)
        return Records(self.partition, self.offsets[span], self.times[span], self.values[span], self.keys[span])


class Reader(Protocol):
    """Reads committed records, only from where `seek` put it. One thread may use it at a time."""

    def assignment(self) -> Collection[tuple[str, int]]:
        """The topic and number of each partition that the group has given this reader. Never blocks.

        A worker calls it after `OutOfStep`, which `poll` keeps raising until then, and goes on to `seek`.
        """

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        """Drops what was fetched, and reads on from these offsets. Does not wait for the log.

        A worker calls it when it recovers, and a scan at its start. Outside a group, it also chooses the partitions.
        """

    def poll(self, limit: int, timeout: float) -> list[Records]:
        """Up to `limit` records. Waits `timeout` seconds for the first, and a few more during a rebalance.

        Workers and scans call it in a loop. Raises `OutOfStep` after a rebalance, or when a position has left the log.
        """

    def positions(self) -> dict[Partition, int]:
        """Where each partition will be read next: past all that `poll` returned, and any gap behind that.

        Workers and scans call it to step over transaction markers. It blocks only just after a leader has changed.
        """

    def commit(self, offsets: Mapping[Partition, int], wait: bool) -> None:
        """Sets the group's offsets, and ignores a failure. A worker waits for it only when it stops or drains."""

    def close(self) -> None:
        """Leaves the group, which may block for a few seconds."""


class Writer(Protocol):
    """One thread may use it at a time."""

    def send(self, partition: Partition, values: Sequence[bytes | None], key: bytes | None = None) -> None:
        """Queues records, which may not leave until `flush`. A value of None deletes its key from a compacted topic.

        Only the first send to a topic, or the first after a failure, may wait for the log.
        """

    def flush(self) -> None:
        """Returns only if every record sent since the last call was acknowledged. Blocks for up to 11 seconds.

        Callers flush before they promise anything. After a failure, some of the records may have been written.
        """

    def close(self) -> None:
        """Drops what was not flushed. Never blocks."""


class Log(Protocol):
    """Threads may share it. Each call but `writer` and `close` waits for a broker, for some seconds if it is away."""

    def partitions(self, topic: str) -> list[Partition]:
        """In order, and empty if there is no such topic. Workers call it every second, to notice a change."""

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        """Returns once the topic can be used, and leaves an existing one alone. `ensure_topics` calls it."""

    def delete(self, topics: Sequence[str], group: str) -> None:
        """The demo calls it, to leave nothing behind on real servers."""

    def config(self, topic: str) -> dict[str, str]:
        """For `doctor`. It needs a right that workers and servers may lack."""

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The first offset that retention has left. Scans and recovery call it."""

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Where a reader stops for now: at the end, or at the first open transaction. Scans and lag checks call it."""

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Leaves out partitions that have none. Recovery calls it, to learn how far requests were answered."""

    def reader(self, with_keys: bool = False) -> Reader:
        """For scans. It joins no group."""

    def group_reader(self, group: str, topics: Sequence[str]) -> Reader:
        """For a worker. It joins the group during its first polls."""

    def writer(self) -> Writer:
        """Connects at its first `send`."""

    def close(self) -> None:
        """Readers and writers are closed by whoever opened them."""
