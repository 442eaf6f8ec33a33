"""The Store port: what the optimizer needs from Redis."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from optimizer.stream.ports import Partition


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

    def append(self, rows: Mapping[str, Sequence[bytes]]) -> None:
        """Add rows that belong to no record, such as pending decisions, to these experiments' journals."""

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
