"""What a worker does between batches: group offsets, quiet partitions, compaction and expiry."""

from optimizer.errors import OutOfStep
from optimizer.services import Services
from optimizer.stream.ports import Partition
from optimizer.stream.scan import partitions_of
from optimizer.worker.learner import Learner
from optimizer.worker.read_ahead import ReadAhead

CHECK_EVERY_S = 1.0
COMMIT_EVERY_S = 0.25
# A backlog holds many horizons' ids a second, so expiry also keeps pace with the records read.
CHECK_EVERY_RECORDS = 50_000


class Upkeep:
    def __init__(self, services: Services, reader: ReadAhead, learner: Learner) -> None:
        self._log, self._topics, self._clock = services.log, services.topics, services.clock
        self._reader, self._learner = reader, learner
        # Every request below these offsets has a decision that Kafka acknowledged.
        self.published: dict[Partition, int] = {}
        self.sweeping = False
        self._committed: dict[Partition, int] = {}
        self._everywhere: list[Partition] = []
        # A partition that has been learned up to an offset has been learned up to the time it was its end.
        self._marks: dict[Partition, tuple[int, int]] = {}
        self._checked_at = self._committed_at = 0.0
        self._records = 0

    def restart(self, everywhere: list[Partition]) -> None:
        self._everywhere = everywhere
        self._marks = {}
        self.check_soon()

    def check_soon(self) -> None:
        self._checked_at = 0

    def note_published(self) -> None:
        self.published = {p: cursor.offsets.answered or 0 for p, cursor in self._learner.cursors.items()}

    def run(self, records: int) -> dict[Partition, int] | None:
        """Do what is due after a batch of this many records. Returns the lag if it was measured."""
        now, lag = self._clock(), None
        self._records += records
        if abs(now - self._checked_at) >= CHECK_EVERY_S or self._records >= CHECK_EVERY_RECORDS:
            lag = self._check(now)
            self._learner.compact()
            self._checked_at, self._records, self.sweeping = now, 0, True
            # A commit can fail unseen, so each check repeats it.
            self._committed = {}
        if self.sweeping:
            self.sweeping = self._learner.sweep(self._everywhere, records)
        if self.published != self._committed and abs(now - self._committed_at) >= COMMIT_EVERY_S:
            self.commit_group(wait=False)
        return lag

    def commit_group(self, wait: bool) -> None:
        if self.published:
            self._reader.commit(self.published, wait)
        self._committed, self._committed_at = self.published, self._clock()

    def _check(self, now: float) -> dict[Partition, int]:
        """An empty commit: it notices a Redis that went back in time, and steps over transaction markers."""
        if partitions_of(self._log, *self._topics.events) != self._everywhere:
            raise OutOfStep
        cursors = self._learner.cursors
        if not cursors:
            self._learner.commit([], {})
            return {}
        ends, positions = self._log.ends(cursors), self._reader.positions()
        for partition, cursor in cursors.items():
            older = self._marks.pop(partition, (ends[partition], int(now)))
            for end, time in (older, (ends[partition], int(now))):
                if positions[partition] < end:
                    self._marks[partition] = end, time
                    break
                cursor.clock = max(cursor.clock, time)
        self._learner.commit([cursors[p].move(position, position) for p, position in positions.items()], {})
        self.note_published()
        return {partition: max(ends[partition] - position, 0) for partition, position in positions.items()}
