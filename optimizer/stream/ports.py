"""What the optimizer needs from a log (Kafka) and a store (Redis).

Any method may raise `Unavailable` when its server is away, and `AdbanditError` when it refuses us.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

# Returns epoch seconds.
Clock = Callable[[], float]


class Partition(NamedTuple):
    """The topic's id tells a recreated topic from the one whose offsets we stored."""

    topic: str
    topic_id: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Records(NamedTuple):
    """One partition's records, in order and never empty. Offsets may have gaps."""

    partition: Partition
    offsets: list[int]
    times: list[int]
    values: list[bytes | None]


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
    def send(self, partition: Partition, values: Sequence[bytes], key: bytes | None = None) -> None:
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

    def reader(self) -> Reader: ...

    def group_reader(self, group: str, topics: Sequence[str]) -> Reader: ...

    def writer(self, offload: float = 0) -> Writer:
        """That share of a large flush's sends may go to a second core. Order is then kept only within a send."""

    def close(self) -> None: ...


class Offsets(NamedTuple):
    """The first record not yet learned from, and the first not yet answered. A rebuild answers none."""

    learned: int
    answered: int | None


class Gap(Struct, frozen=True):
    """Records that the counts lack, or hold although Kafka does not."""

    cause: Literal["expired", "truncated", "recreated"]
    partition: Partition
    start: int
    end: int
    # Epoch milliseconds from which the partition is counted again.
    resumed_at: int = 0


class StoredOffsets(NamedTuple):
    learned: dict[Partition, int]
    answered: dict[Partition, int]
    clocks: dict[Partition, int]
    gaps: list[Gap]


class OffsetUpdate(NamedTuple):
    """A compare-and-set of one partition's offsets."""

    partition: Partition
    before: Offsets
    after: Offsets
    # Epoch seconds: every record still to be learned reached the log after this.
    clock: int = 0
    # Replace the partition's stored decisions whenever `answered` moves.
    decisions: Sequence[bytes] = ()


@dataclass(slots=True)
class Lesson:
    """What a batch holds for one experiment, packed by `optimizer.counts.rows`."""

    # Events to dedupe and join, by the file they were replayed from (None for live traffic).
    events: defaultdict[str | None, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    # Rows that go into the journal as they are.
    rows: list[bytes] = field(default_factory=list)


class CommitResult(NamedTuple):
    outcomes: dict[str, int]
    # Tokens of the experiments that gained a click, and of those whose journal is due for compaction.
    clicked: list[str]
    overgrown: list[str]


class Bookmark(NamedTuple):
    """How far a journal has been read. The stamp proves that it is still the same journal."""

    length: int = 0
    stamp: bytes = b""


class Tail(NamedTuple):
    """A journal's rows after a bookmark, or, if `snapshot` is not None, all of them (b"" for no snapshot)."""

    snapshot: bytes | None
    rows: bytes
    bookmark: Bookmark


class StoreHealth(NamedTuple):
    version: str
    used_bytes: int
    limit_bytes: int
    eviction: str
    append_only: bool
    remembered_ids: int


class Store(Protocol):
    """Experiments are named by their tokens."""

    def progress(self) -> StoredOffsets:
        """Raises `AdbanditError` if the state has a format that this release does not know."""

    def register(self, offsets: Mapping[Partition, Offsets]) -> None:
        """Set each offset that is not yet set."""

    def record_gap(self, gap: Gap) -> None:
        """Remember a gap for the report. A recreated partition's offsets are dropped."""

    def stored_decisions(self, partition: Partition) -> list[bytes]: ...

    def commit(self, moves: Sequence[OffsetUpdate], lessons: Mapping[str, Lesson]) -> CommitResult:
        """All or nothing. Raises `OutOfStep` unless every stored offset equals its move's `before`."""

    def read(self, bookmarks: Mapping[str, Bookmark]) -> dict[str, Tail]:
        """One consistent view. Journals with nothing new are left out."""

    def compact(self, token: str, bookmark: Bookmark, snapshot: bytes) -> Bookmark:
        """Replace the journal up to the bookmark with a snapshot, if it is still valid. Returns the new one."""

    def sweep(self, partitions: Collection[Partition], period: float, limit: int) -> bool:
        """Forget ids that expired before the slowest partition's clock, visiting each once per period.

        Looks at about `limit` ids, and returns whether more are due.
        """

    def draft(self) -> "Store":
        """A new, empty state beside the live one. It replaces any earlier draft."""

    def promote(self) -> None:
        """Make this draft the live state."""

    def tidy(self) -> None:
        """Delete every state but the live one, and any draft other than this one."""

    def erase(self) -> None:
        """Delete the whole namespace."""

    def health(self) -> StoreHealth: ...

    def close(self) -> None: ...
