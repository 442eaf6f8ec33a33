"""The Store port: what the optimizer needs from Redis.

The state is one or more shards, each with its own ids, journals and learned offsets. Experiments are named by their
tokens. Every method waits for Redis, and may raise `Unavailable` when it is away or `AdbanditError` when it refuses us.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from optimizer.stream.health import StoreHealth
from optimizer.stream.ports import Partition


class Gap(Struct, frozen=True):
    """Records that the counts lack, or hold although Kafka does not."""

    cause: Literal["expired", "truncated", "recreated"]
    partition: Partition
    start: int
    end: int
    # Epoch milliseconds from which the partition is counted again.
    resumed_at: int = 0


class Lineage(Struct, frozen=True):
    """What a state knows of its own past."""

    gaps: tuple[Gap, ...] = ()
    # The id of the topic that held the experiments.
    catalog: str = ""
    # Epoch milliseconds. A restore could not read back the ids from before this.
    remembers_from: int = 0
    # Epoch seconds. Until then, some ids may still be remembered by the digests of format 1.
    old_digests_until: int = 0


class StoredOffsets(NamedTuple):
    """`learned` has each shard's first record not yet counted, and `answered` the first request not yet answered."""

    # Tells one live state from the next.
    state: str
    # Zero where there is no state, or a shard has lost its part.
    shards: int
    learned: dict[Partition, tuple[int, ...]]
    answered: dict[Partition, int]
    watermarks: dict[Partition, int]
    lineage: Lineage


class OffsetUpdate(NamedTuple):
    """A compare-and-set of one partition's offset."""

    partition: Partition
    before: int
    after: int
    # Epoch seconds: every record from `after` on reached the log later than this.
    watermark: int = 0


class Mode(IntEnum):
    COUNT = 0
    # For events that the counts already hold: only remember their ids.
    REMEMBER = 1
    # For clicks and conversions that the counts already hold as waiting.
    WAIT = 2


class Events(NamedTuple):
    """One experiment's part of a commit, in the layouts of `optimizer.counts.rows`.

    `frames` go into the journal as they are. Each of the marks is empty, or has a MARK for each event.
    """

    token: str
    frames: bytes = b""
    impressions: bytes = b""
    # The bytes of each impression, which leave off the end of a cell that none of them uses.
    width: int = 1
    impression_marks: bytes = b""
    outcomes: bytes = b""
    outcome_marks: bytes = b""
    totals: bytes = b""
    totals_marks: bytes = b""


class Commit(NamedTuple):
    """What one shard does in one step."""

    updates: Sequence[OffsetUpdate] = ()
    events: Sequence[Events] = ()
    # How many of the events' ids expire at each time.
    expiries: Mapping[int, int] = {}
    # For each partition: an offset, and when the last of the ids from there on expires. A restore goes by these.
    trail: Sequence[tuple[Partition, int, int]] = ()
    mode: Mode = Mode.COUNT


class CommitResult(NamedTuple):
    outcomes: dict[str, int]
    # Tokens of the experiments that gained a click or a conversion.
    clicked: list[str]
    # The shard and token of each journal that is due for compaction.
    overgrown: list[tuple[int, str]]


# How far each shard's journal has been read: its length, and the stamp that ends there.
Bookmark = tuple[bytes, ...]


class Tail(NamedTuple):
    """One shard's frames after a bookmark or, with a `snapshot` (which may be empty), all of them."""

    snapshot: bytes | None
    frames: bytes
    bookmark: bytes


class ShardImage(Struct):
    """All of a shard but its ids, at one moment."""

    learned: list[tuple[Partition, int]]
    watermarks: list[tuple[Partition, int]]
    # Reading from these offsets finds every id that the shard remembers.
    remembered_from: list[tuple[Partition, int]]
    # By token: the snapshot and the journal, and the pages of marks of replayed files.
    counts: dict[str, tuple[bytes, bytes]]
    marks: dict[str, dict[bytes, bytes]]
    # Clicks and conversions that wait for their impression, as OUTCOME rows.
    waiting: bytes


class Format1(Protocol):
    """The state that the first release wrote. Nothing changes it once a newer worker has started."""

    def image(self) -> ShardImage:
        """Its `counts` are still in format 1, and it has no `waiting`."""

    def gaps(self) -> tuple[Gap, ...]: ...

    def counts(self, tokens: Collection[str]) -> dict[str, tuple[bytes, bytes]]: ...

    def ids(self) -> Iterator[list[tuple[bytes, bytes]]]:
        """The digests and entries, some thousands at a time."""


class Store(Protocol):
    def offsets(self) -> StoredOffsets:
        """Raises `AdbanditError` if the state has a format that this release does not know."""

    def register(self, learned: Mapping[Partition, int]) -> None:
        """Set each of these offsets, in each shard where it is not yet set."""

    def forget(self, partition: Partition) -> None:
        """Drop the offsets of a partition whose topic was recreated."""

    def set_lineage(self, lineage: Lineage) -> None: ...

    def commit(self, commits: Sequence[Commit]) -> CommitResult:
        """A commit for each shard, each all or nothing. Raises `OutOfStep` unless each offset equals its `before`."""

    def answer(self, updates: Sequence[OffsetUpdate], decisions: Mapping[Partition, Sequence[bytes]]) -> None:
        """Move `answered`, where -1 stands for not set, and replace the stored decisions. All or nothing, as above."""

    def stored_decisions(self, partition: Partition) -> list[bytes]: ...

    def append(self, frames: Mapping[str, Sequence[bytes]]) -> None:
        """Add frames that belong to no record, such as pending decisions. Does nothing while there is no state."""

    def read(self, bookmarks: Mapping[str, Bookmark]) -> dict[str, list[Tail | None]] | None:
        """What is new in each shard, for the experiments that have any news. None while there is no state."""

    def compact(self, shard: int, token: str, bookmark: bytes, snapshot: bytes) -> bytes:
        """Replace the journal up to the bookmark with a snapshot, if it is still valid. Returns the new bookmark."""

    def remembers(self, digests: bytes) -> list[bool]:
        """For each digest of eight bytes."""

    def sweep(self, partitions: Collection[Partition], limit: int) -> bool:
        """Forget ids that expired before the lowest watermark. Looks at about `limit`; returns whether more are due."""

    def tokens(self) -> set[str]:
        """The experiments that have counts."""

    def purge(self, tokens: Collection[str]) -> None:
        """Delete these experiments' counts. The next sweep forgets their ids."""

    def images(self) -> list[ShardImage]:
        """Raises `OutOfStep` while there is no state."""

    def load(self, token: str, snapshot: bytes, marks: Mapping[bytes, bytes]) -> None:
        """Give a draft an experiment's counts and the marks of its files."""

    def draft(self, purpose: str = "") -> Store:
        """A new, empty state with a shard on each primary. It cancels any other draft for the same `purpose`."""

    def promote(self, replace: bool) -> bool:
        """Make this draft the live state: with `replace` whatever is live, otherwise only where nothing is."""

    def retire(self, state: str) -> None:
        """Give up this state if it is still live, so that a worker restores it."""

    def tidy(self) -> None:
        """Delete the states that were replaced or abandoned, and this one if it is still a draft."""

    def format1(self, claim: bool = False) -> Format1 | None:
        """The state that awaits migration, if any. `claim` stops the first release's workers from using it."""

    def erase(self) -> None:
        """Delete the whole namespace."""

    def health(self) -> StoreHealth: ...

    def close(self) -> None: ...
