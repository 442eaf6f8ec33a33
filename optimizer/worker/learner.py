"""The half of the step that changes counts. A rebuild runs it too."""

from collections.abc import Collection, Mapping, Sequence

from optimizer.counts.replica import Replica
from optimizer.encoding import encode
from optimizer.experiments.experiment import UNCLAIMED
from optimizer.services import Services
from optimizer.stream.ports import Partition, Records, Writer
from optimizer.stream.store import CommitResult, Lesson, OffsetUpdate, Store
from optimizer.stream.topic_writer import TopicWriter
from optimizer.worker.batch import Batch
from optimizer.worker.cursor import Cursor

# Each remembered id is looked at this often during the shortest horizon.
SWEEPS_PER_HORIZON = 4
IDS_PER_SWEEP = 5000
CLOCK_RECORDS = 1000


class Learner:
    def __init__(self, services: Services, store: Store, writer: Writer) -> None:
        """`store` is the live one, or a draft."""
        self.cursors: dict[Partition, Cursor] = {}
        self.replica = Replica(store)
        self._store = store
        self._catalog = services.catalog
        self._writer = writer
        self._rejected = TopicWriter(services.log, writer, services.topics.rejected)
        self._now_ms = services.now_ms
        self._overgrown: set[str] = set()

    def sort(self, polled: Sequence[Records]) -> Batch:
        return Batch(polled, self.cursors, self._catalog.experiments, self._now_ms())

    def admit(self, batch: Batch) -> Batch:
        """Bring a batch up to date with the definitions, and get its rejects acknowledged."""
        if batch.has_doubts:
            self._catalog.sync()
        if batch.experiments is not self._catalog.experiments:
            batch = self.sort(batch.polled)
        if batch.rejections:
            self._rejected.send([encode(rejection) for rejection in batch.rejections])
            self._writer.flush()
        for records in batch.polled:
            # The oldest of the last few, so that one wrong timestamp cannot expire ids early.
            if (oldest := min(records.times[-CLOCK_RECORDS:])) <= batch.now_ms:
                cursor = self.cursors[records.partition]
                cursor.clock = max(cursor.clock, oldest // 1000)
        return batch

    def commit(self, moves: Sequence[OffsetUpdate], lessons: Mapping[str, Lesson]) -> CommitResult:
        receipt = self._store.commit(moves, lessons)
        for move in moves:
            self.cursors[move.partition].offsets = move.after
        self._overgrown.update(receipt.overgrown)
        return receipt

    def compact(self) -> None:
        if self._overgrown:
            known = (*self._catalog.experiments.values(), UNCLAIMED)
            self.replica.compact([experiment for experiment in known if experiment.token in self._overgrown])
            self._overgrown.clear()

    def sweep(self, everywhere: Collection[Partition], records: int) -> bool:
        """Forget expired ids, fast enough to keep up with batches of this many records. True if more are due."""
        horizon_ms = min((e.horizon_ms for e in self._catalog.experiments.values()), default=UNCLAIMED.horizon_ms)
        period = max(horizon_ms / 1000 / SWEEPS_PER_HORIZON, 1)
        return self._store.sweep(everywhere, period, IDS_PER_SWEEP + 2 * SWEEPS_PER_HORIZON * records)
