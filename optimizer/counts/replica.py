"""A process's copy of the stored counts, kept current by reading only what is new."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from optimizer.counts.checkpoints import Checkpoint
from optimizer.counts.counts import Counts
from optimizer.counts.format1 import converted_counts
from optimizer.counts.journal import fold
from optimizer.experiments.experiment import Experiment
from optimizer.stream.store import Bookmark, Store, Tail

# By token: what is new in each shard.
Tails = Mapping[str, list[Tail | None]]


@dataclass(slots=True)
class _Shard:
    """Bytes stay as they came until someone asks for the counts."""

    snapshot: bytes = b""
    bookmark: bytes = b""
    frames: list[bytes] = field(default_factory=list)
    folded: Counts | None = None

    def counts(self, experiment: Experiment) -> Counts:
        if self.folded is None:
            self.folded, self.snapshot = Counts.from_snapshot(self.snapshot), b""
        self.folded.arrange(experiment.codes.values())
        if self.frames:
            fold(self.folded, b"".join(self.frames), experiment)
            self.frames = []
        return self.folded


@dataclass(slots=True)
class _Copy:
    shards: list[_Shard] = field(default_factory=list)
    # The sum of several shards, or what stands in for the shards while there is no state.
    whole: Counts | None = None
    version: int = 0


class Replica:
    """Not thread-safe. To read in another thread, pass `bookmarks` to the store there, then `absorb` here.

    While Redis has no state, it keeps the counts that it last read.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._copies: defaultdict[str, _Copy] = defaultdict(_Copy)
        self._checkpoint: Checkpoint | None = None

    def fetch(self, experiments: Collection[Experiment]) -> None:
        if not experiments:
            return
        if (tails := self._store.read(self.bookmarks(experiments))) is not None:
            self.absorb(tails)
        else:
            self.absorb(unmigrated_tails(self._store, experiments))

    def bookmarks(self, experiments: Iterable[Experiment]) -> dict[str, Bookmark]:
        return {e.token: tuple(shard.bookmark for shard in self._copies[e.token].shards) for e in experiments}

    def absorb(self, tails: Tails | None) -> None:
        for token, news in (tails or {}).items():
            copy = self._copies[token]
            if len(copy.shards) != len(news):
                copy.shards = [_Shard() for _ in news]
            for number, tail in enumerate(news):
                if tail is not None:
                    if tail.snapshot is not None:
                        copy.shards[number] = _Shard(tail.snapshot)
                    copy.shards[number].frames.append(tail.frames)
                    copy.shards[number].bookmark = tail.bookmark
            copy.whole, copy.version = None, copy.version + 1

    def seed(self, checkpoint: Checkpoint | None) -> None:
        """The checkpoint stands in for the experiments that have not been read from Redis. None lets go of it."""
        self._checkpoint = checkpoint
        for copy in self._copies.values():
            if not copy.shards:
                copy.whole, copy.version = None, copy.version + 1

    def forget(self, tokens: Iterable[str]) -> None:
        for token in tokens:
            self._copies.pop(token, None)

    def version(self, experiment: Experiment) -> int:
        """Changes whenever the counts do."""
        return self._copies[experiment.token].version

    def counts(self, experiment: Experiment) -> Counts:
        """As of the last fetch, with the experiment's arms first."""
        copy = self._copies[experiment.token]
        if len(copy.shards) == 1:
            return copy.shards[0].counts(experiment)
        if copy.whole is None:
            copy.whole = self._checkpoint.counts(experiment) if self._checkpoint and not copy.shards else Counts()
            for shard in copy.shards:
                copy.whole.merge(shard.counts(experiment))
        copy.whole.arrange(experiment.codes.values())
        return copy.whole

    def compact(self, journals: Collection[tuple[int, Experiment]]) -> None:
        """Replaces each of these shards' journals with a snapshot."""
        self.fetch([experiment for _, experiment in journals])
        for number, experiment in journals:
            for shard in self._copies[experiment.token].shards[number : number + 1]:
                snapshot = shard.counts(experiment).to_snapshot()
                shard.bookmark = self._store.compact(number, experiment.token, shard.bookmark, snapshot)


def unmigrated_tails(store: Store, experiments: Collection[Experiment]) -> Tails:
    """Until a worker has migrated format 1, readers convert it for themselves. It waits for Redis."""
    old = store.format1()
    stored = old.counts([experiment.token for experiment in experiments]) if old else {}
    return {
        e.token: [Tail(converted_counts(*stored[e.token], e).to_snapshot(), b"", b"")]
        for e in experiments
        if e.token in stored
    }
