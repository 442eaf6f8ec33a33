"""The half of the step that changes counts. A restore, a rebuild and an export run it too."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from optimizer.arrays import Bools
from optimizer.counts.audiences import Audiences
from optimizer.counts.commits import commit_of
from optimizer.counts.format1 import old_digest
from optimizer.counts.packing import Array, Packed, expiry_after, shard_of
from optimizer.counts.replica import Replica
from optimizer.encoding import encode
from optimizer.errors import OutOfStep
from optimizer.events.messages import Event
from optimizer.events.sources import source_codec
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.services import Services
from optimizer.stream.ports import Partition, Records, Writer
from optimizer.stream.store import Commit, CommitResult, Events, Mode, OffsetUpdate, Store, StoredOffsets
from optimizer.stream.topic_writer import TopicWriter
from optimizer.worker.batch import Batch, Rules
from optimizer.worker.cursor import Cursor
from optimizer.worker.too_old import watermark_of

IDS_PER_SWEEP = 5000
# A pass starts once a fifth of the ids have expired, so it must look at five for each one that a batch adds.
SWEPT_PER_RECORD = 8
WATERMARK_RECORDS = 1000


class Learner:
    def __init__(self, services: Services, store: Store, writer: Writer | None) -> None:
        """`store` is the live one, or a draft. With no `writer`, rejections are not published."""
        self.cursors: dict[Partition, Cursor] = {}
        self.replica = Replica(store)
        self._services, self._catalog, self._store, self._writer = services, services.catalog, store, writer
        self._rejected = writer and TopicWriter(services.log, writer, services.topics.rejected)
        self._audiences: defaultdict[str, Audiences] = defaultdict(Audiences)
        self._overgrown: set[tuple[int, str]] = set()
        self._rules, self._shards, self._old_digests_until = Rules({}, {}, store.remembers), 0, 0
        self._longest_horizon_ms, self._sources = UNCLAIMED.horizon_ms, self._catalog.sources

    def start(self, cursors: dict[Partition, Cursor], stored: StoredOffsets) -> None:
        self._sources = self._catalog.sources
        codecs = {name: source_codec(source, self._services.registry) for name, source in self._sources.items()}
        self.cursors, self._shards, self._old_digests_until = cursors, stored.shards, stored.lineage.old_digests_until
        self._rules = Rules({}, codecs, self._store.remembers, stored.lineage.remembers_from)

    def sort(self, polled: Sequence[Records], only: Experiment | None = None) -> Batch:
        """Safe to call in another thread while the batch before is being learned. `only` is for an export."""
        experiments = {only.name: only} if only else self._catalog.experiments
        if experiments is not self._rules.experiments:
            self._rules = self._rules._replace(experiments=experiments, keeps_contexts=only is not None)
            self._longest_horizon_ms = max((e.horizon_ms for e in experiments.values()), default=UNCLAIMED.horizon_ms)
        rules = self._rules._replace(find_old_digests=self._find_old_digests if self._has_old_digests() else None)
        return Batch(polled, self.cursors.values(), rules, self._services.now_ms())

    def settle(self, batch: Batch) -> Batch:
        """Bring a batch up to date with the definitions, and get its rejects acknowledged."""
        if batch.has_doubts:
            self._catalog.sync()
        elif batch.events:
            # An event that follows a reset must not be counted for the generation that the reset ends.
            self._catalog.sync_for_events()
        self.check_sources()
        if batch.rules.experiments is not self._catalog.experiments or batch.has_old_outcomes:
            batch = self.sort(batch.polled)
        if batch.rejections and self._rejected and self._writer:
            self._rejected.send([encode(rejection) for rejection in batch.rejections])
            self._writer.flush()
        self.advance_watermarks(batch)
        return batch

    def check_sources(self) -> None:
        """Raises `OutOfStep` if they have changed, since the cursors and codecs are made from them."""
        if self._catalog.sources is not self._sources:
            raise OutOfStep

    def advance_watermarks(self, batch: Batch) -> None:
        for cursor, records in batch.parts:
            cursor.watermark = max(cursor.watermark, watermark_of(records.times[-WATERMARK_RECORDS:], batch.now_ms))

    def learn(self, batch: Batch, frames: Mapping[str, Sequence[bytes]] = {}) -> CommitResult:
        """Each shard counts the events that it has not yet learned. `frames` go into the journals before them."""
        learned = np.array([cursor.learned for cursor, _ in batch.parts])
        commits = self._commits(batch, lambda origins, shard: origins["offset"] >= learned[origins["partition"], shard])
        if frames:
            first = [Events(token, b"".join(some)) for token, some in frames.items()]
            commits[0] = commits[0]._replace(events=[*first, *commits[0].events])
        return self.move(batch.ends, commits)

    def relearn(self, batch: Batch, wanted: Callable[[Array], Bools], mode: Mode) -> None:
        """For a restore, which says by their origins which events to take, and moves no offset."""
        commits = self._commits(batch, lambda origins, _: wanted(origins))
        self.move({}, [commit._replace(mode=mode) for commit in commits])

    def move(self, ends: Mapping[Partition, int], commits: Sequence[Commit] = ()) -> CommitResult:
        """Forward to these offsets. Even where none moves, it checks that the store agrees."""
        cursors = [(self.cursors[partition], end) for partition, end in ends.items()]
        result = self._store.commit(
            [
                commit._replace(
                    updates=[
                        OffsetUpdate(c.partition, c.learned[shard], max(c.learned[shard], end), c.watermark)
                        for c, end in cursors
                    ]
                )
                for shard, commit in enumerate(commits or [Commit()] * self._shards)
            ]
        )
        for cursor, end in cursors:
            cursor.learned = tuple(max(offset, end) for offset in cursor.learned)
        self._overgrown.update(result.overgrown)
        return result

    def compact(self) -> None:
        if self._overgrown:
            known = {experiment.token: experiment for experiment in (*self._catalog.experiments.values(), UNCLAIMED)}
            self.replica.compact([(shard, known[token]) for shard, token in self._overgrown if token in known])
            self._overgrown.clear()

    def sweep(self, everywhere: Collection[Partition], records: int) -> bool:
        """Forget expired ids, fast enough to keep up with batches of this many records. True if more are due."""
        return self._store.sweep(everywhere, IDS_PER_SWEEP + SWEPT_PER_RECORD * records // self._shards)

    def forget(self, tokens: Collection[str]) -> None:
        self.replica.forget(tokens)
        for token in tokens:
            self._audiences.pop(token, None)

    def _commits(self, batch: Batch, wanted: Callable[[Array, int], Bools]) -> list[Commit]:
        self._assign_audiences(batch)
        trail = self._trail(batch)

        def commit(shard: int) -> Commit:
            own = batch.packed.only(lambda origins: (shard_of(origins, self._shards) == shard) & wanted(origins, shard))
            return commit_of(own, batch.experiments, batch.names)._replace(trail=trail)

        return list(map(commit, range(self._shards)))

    def _assign_audiences(self, batch: Batch) -> None:
        origins, impressions = batch.packed.impressions
        signatures = impressions["view"]["cell"]["audience"]
        for number in np.unique(origins["experiment"][signatures != 0]).tolist():
            own = origins["experiment"] == number
            signatures[own] = self._audiences[batch.experiments[number].token].assign(signatures[own])

    def _trail(self, batch: Batch) -> list[tuple[Partition, int, int]]:
        if not (latest := _latest_expiry(batch.packed)):
            return []
        expiry = int(expiry_after(latest * 1000 - self._longest_horizon_ms, self._longest_horizon_ms))
        return [(cursor.partition, records.offsets[0], expiry) for cursor, records in batch.parts]

    def _has_old_digests(self) -> bool:
        """An event that joins an old id takes its digest, and is then remembered for a horizon of its own."""
        if not self._old_digests_until or not self.cursors:
            return False
        watermark = min(cursor.watermark for cursor in self.cursors.values())
        return watermark <= self._old_digests_until + self._longest_horizon_ms // 1000

    def _find_old_digests(self, events: list[Event], origins: Array) -> None:
        """Format 1 hashed an id together with its experiment, so an event that names none tries them all."""
        experiments = self._rules.experiments
        tries = [
            (place, experiment.name, old_digest(event.id, experiment))
            for place, event in enumerate(events)
            for experiment in ([experiments[event.experiment]] if event.experiment else experiments.values())
        ]
        found = self._store.remembers(b"".join(digest for *_, digest in tries)) if tries else []
        for (place, name, digest), is_known in zip(tries, found, strict=True):
            if is_known:
                events[place].experiment, origins["id"][place] = name, int.from_bytes(digest, "little")


def _latest_expiry(packed: Packed) -> int:
    return max(
        int(column.events["header"]["expiry"].max(initial=0)) for column in (packed.impressions, packed.outcomes)
    )
