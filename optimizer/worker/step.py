"""The worker: one step learns from a batch and answers it. docs/recovery.md follows the same numbers."""

import logging
from dataclasses import dataclass, field

import numpy as np

from optimizer.arrays import Ints
from optimizer.errors import OutOfStep, Unavailable
from optimizer.services import Services
from optimizer.stream.health import refuse_eviction
from optimizer.stream.ports import Partition
from optimizer.stream.progress import in_log, lowest
from optimizer.worker.answerer import Answerer
from optimizer.worker.batch import Batch, SourceAway
from optimizer.worker.learner import Learner
from optimizer.worker.read_ahead import ReadAhead
from optimizer.worker.recovery import place_cursors
from optimizer.worker.state import StateKeeper
from optimizer.worker.upkeep import Upkeep

logger = logging.getLogger(__name__)

# A batch this large suggests that more are waiting, and is worth reading ahead for.
BACKLOG_RECORDS = 2000
# Bounds how long a pause takes to reach the decisions.
CATALOG_AGE_S = 0.5
SOURCE_RETRY_S = 10


@dataclass(slots=True)
class StepResult:
    """What one step did, for whoever observes the worker."""

    records: int = 0
    seconds: float = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    # When each answered request reached the log, in epoch milliseconds.
    request_times: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # When the step's commits were done, in epoch seconds. None if it made none.
    committed_at: float | None = None
    lag: dict[Partition, int] | None = None
    is_restoring: bool = False


class Worker:
    def __init__(self, services: Services, rng: np.random.Generator, accept_loss: bool = False) -> None:
        self._services, self._catalog, self._clock = services, services.catalog, services.clock
        self._writer = services.log.writer()
        self._learner = Learner(services, services.store, self._writer)
        self._answerer = Answerer(services, self._learner, self._writer, rng)
        self._keeper = StateKeeper(services, self._learner.replica, accept_loss)
        self.upkeep = Upkeep(services, self._learner, self._answerer)
        self._reader = ReadAhead(services, self._learner.sort)
        # Sources that are left unread for now, so that their outage does not hold up the other topics.
        self._held_until: dict[str, float] = {}
        self._synced_at = -np.inf
        self._in_step = False

    def step(self, timeout: float) -> StepResult:
        """Raises `Unavailable` when a server is away. The next call recovers."""
        try:
            if not self._in_step:
                self._recover()
            is_restoring = self._keeper.go_on()
            result = self._take_batch(0 if is_restoring or self.upkeep.sweeping else timeout)
            result.is_restoring = is_restoring
            if (lag := self.upkeep.run(result.records)) is not None:
                result.lag, result.committed_at = lag, self._clock()
                self._follow_catalog()
        except OutOfStep:
            self._in_step = False
            return StepResult()
        except Unavailable:
            self._in_step = False
            raise
        return result

    def close(self) -> None:
        self.upkeep.commit_group(wait=True)
        self._reader.close()
        self._keeper.stop()
        self.upkeep.close(with_checkpoint=self._in_step)
        self._writer.close()

    def _take_batch(self, timeout: float) -> StepResult:
        try:
            batch = self._reader.next_batch(timeout)
            return self._process(batch) if batch else StepResult()
        except SourceAway as error:
            logger.warning("%s. The source %r waits for it.", str(error).rstrip("."), error.source)
            self._held_until[error.source] = self._clock() + SOURCE_RETRY_S
            raise OutOfStep from None

    def _process(self, batch: Batch) -> StepResult:
        self._sync_catalog()
        # Requests need not wait for learning that would not change their answers.
        answers_first = bool(batch.asked) and batch.size < BACKLOG_RECORDS and self._answerer.can_go_first(batch)
        answered = self._answer(batch) if answers_first else None
        # 1. Get the rejects acknowledged.
        batch = self._learner.settle(batch)
        if batch.size >= BACKLOG_RECORDS:
            self._reader.start()
        # 2. Learn.
        outcomes = self._learn(batch)
        request_times, now = answered or self._answer(batch)
        outcomes |= {"request": len(request_times), "rejected": len(batch.rejections)}
        return StepResult(batch.size, now - batch.now_ms / 1000, outcomes, request_times, now)

    def _answer(self, batch: Batch) -> tuple[Ints, float]:
        """Returns when each request reached the log, and when they were answered."""
        # 3. Decide.
        self._answerer.decide(batch, self._sync_catalog)
        # 4. Store the decisions.
        self._answerer.store(batch)
        # 5. Publish them. Upkeep then commits the group's offsets.
        self._answerer.publish(batch)
        return batch.request_times, self._clock()

    def _learn(self, batch: Batch) -> dict[str, int]:
        if not self._keeper.has_state:
            return {}
        result = self._learner.learn(batch, self._answerer.take_pending())
        self._answerer.clicked.update(result.clicked)
        return dict(result.outcomes)

    def _recover(self) -> None:
        services = self._services
        self._catalog.sync()
        refuse_eviction(services.store.health())
        progress = self._keeper.check()
        assigned = self._reader.assignment(sorted({partition.topic for partition in progress.partitions}))
        cursors = place_cursors(services, progress, assigned, self._answerer.published)
        self._held_until = {source: until for source, until in self._held_until.items() if until > self._clock()}
        cursors = {p: cursor for p, cursor in cursors.items() if p.source not in self._held_until}
        self._keeper.take_charge(progress.partitions[0] in cursors)
        self._learner.start(cursors, progress.stored)
        self._answerer.restart(progress)
        # The reader needs a position even in a partition that no cursor reads for now.
        unread = {in_log(p): end for p, end in progress.ends.items() if (p.topic, p.number) in assigned}
        self._reader.seek(unread | lowest({partition: cursor.position for partition, cursor in cursors.items()}))
        self.upkeep.restart(self._reader, progress.partitions, self._keeper.has_state)
        self._in_step = True

    def _follow_catalog(self) -> None:
        self._sync_catalog()
        if self._keeper.has_state and (ended := self._catalog.take_ended()):
            self._services.store.purge(ended)
            self._learner.forget(ended)
            self._answerer.decider.forget(ended)
        self._learner.check_sources()
        if any(at <= self._clock() for at in self._held_until.values()):
            raise OutOfStep

    def _sync_catalog(self) -> None:
        if abs((now := self._clock()) - self._synced_at) > CATALOG_AGE_S:
            self._catalog.sync()
            self._synced_at = now
