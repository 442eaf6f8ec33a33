"""What a worker does between batches: group offsets, quiet partitions, compaction, expiry and checkpoints."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from optimizer.counts.checkpoints import Checkpoint, write_checkpoint
from optimizer.errors import AdbanditError, OutOfStep
from optimizer.services import Services
from optimizer.stream.ports import Partition
from optimizer.stream.progress import ask_log, in_log, lowest
from optimizer.worker.answerer import Answerer
from optimizer.worker.learner import Learner
from optimizer.worker.read_ahead import ReadAhead

logger = logging.getLogger(__name__)

CHECK_EVERY_S = 1.0
COMMIT_EVERY_S = 0.25
CHECKPOINT_EVERY_S = 180
# A backlog holds many horizons' ids a second, so expiry also keeps pace with the records read.
CHECK_EVERY_RECORDS = 100_000


class Upkeep:
    def __init__(self, services: Services, learner: Learner, answerer: Answerer) -> None:
        self._services, self._clock = services, services.clock
        self._learner, self._answerer = learner, answerer
        self._reader: ReadAhead | None = None
        self.sweeping = False
        self._committed: dict[Partition, int] = {}
        self._everywhere: list[Partition] = []
        self._has_state = False
        # Each partition's end offset, and when we saw it. Once we have read that far, its watermark may move there.
        self._seen_ends: dict[Partition, tuple[int, int]] = {}
        self._checked_at = self._committed_at = 0.0
        self._checkpointed_at = self._clock()
        self._records = 0
        self._thread = ThreadPoolExecutor(1)
        self._checkpointing: Future[None] | None = None

    def restart(self, reader: ReadAhead, everywhere: list[Partition], has_state: bool) -> None:
        self._reader, self._everywhere, self._has_state, self._seen_ends = reader, everywhere, has_state, {}
        self.check_soon()

    def check_soon(self) -> None:
        self._checked_at = 0

    @property
    def finished(self) -> dict[Partition, int]:
        """Every record below these offsets is in the counts, and has its answer in Kafka if it is a request."""
        published = self._answerer.published
        cursors = self._learner.cursors.items() if self._has_state else ()
        return {p: min(cursor.position, published.get(p, cursor.position)) for p, cursor in cursors}

    def run(self, records: int) -> dict[Partition, int] | None:
        """Do what is due after a batch of this many records. Returns the lag if it was measured."""
        now, lag = self._clock(), None
        self._records += records
        if abs(now - self._checked_at) >= CHECK_EVERY_S or self._records >= CHECK_EVERY_RECORDS:
            lag = self._check(now)
            self._checked_at, self._records, self.sweeping = now, 0, self._has_state
            # A commit can fail unseen, so each check repeats it.
            self._committed = {}
        self._learner.compact()
        if self.sweeping:
            self.sweeping = self._learner.sweep(self._everywhere, records)
        if abs(now - self._committed_at) >= COMMIT_EVERY_S and self.finished != self._committed:
            self.commit_group(wait=False)
        # One worker is enough: the one that has the first partition.
        if abs(now - self._checkpointed_at) >= CHECKPOINT_EVERY_S and self._everywhere[0] in self._learner.cursors:
            self._checkpointed_at = now
            if not self._checkpointing or self._checkpointing.done():
                self._checkpointing = self._thread.submit(self._checkpoint)
        return lag

    def commit_group(self, wait: bool) -> None:
        self._committed, self._committed_at = self.finished, self._clock()
        if self._committed and self._reader:
            self._reader.commit(lowest(self._committed), wait)

    def close(self, with_checkpoint: bool) -> None:
        self._thread.shutdown()
        if with_checkpoint and self._has_state:
            self._checkpoint()

    def _checkpoint(self) -> None:
        services = self._services
        try:
            with suppress(OutOfStep):
                write_checkpoint(
                    services.log, services.topics.checkpoints, Checkpoint.of(services.store, services.now_ms())
                )
            services.store.tidy()
        except AdbanditError as error:
            logger.warning("No checkpoint was written. %s", error)

    def _check(self, now: float) -> dict[Partition, int]:
        """An empty commit: it notices a Redis that went back in time, and steps over transaction markers."""
        assert self._reader is not None
        services, cursors = self._services, self._learner.cursors
        if services.partitions() != self._everywhere or (not self._has_state and services.store.offsets().shards):
            raise OutOfStep
        ends, read = (ask_log(services.log.ends, cursors), self._reader.positions()) if cursors else ({}, {})
        positions = {partition: read[in_log(partition)] for partition in cursors}
        for partition, cursor in cursors.items():
            older = self._seen_ends.pop(partition, (ends[partition], int(now)))
            for end, time in (older, (ends[partition], int(now))):
                if positions[partition] < end:
                    self._seen_ends[partition] = end, time
                    break
                cursor.watermark = max(cursor.watermark, time)
        if self._has_state:
            self._answerer.report_pending()
            self._learner.move(positions)
        self._answerer.skip_to(positions)
        return {in_log(partition): max(ends[partition] - position, 0) for partition, position in positions.items()}
