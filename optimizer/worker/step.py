"""The worker: one step learns from a batch and answers it. docs/recovery.md follows the same numbers."""

from dataclasses import dataclass, field

import numpy as np

from optimizer.encoding import encode
from optimizer.errors import OutOfStep, Unavailable
from optimizer.services import Services
from optimizer.serving.decide import refusal
from optimizer.serving.decider import Decider
from optimizer.stream.ports import Partition
from optimizer.stream.store import Lesson
from optimizer.stream.topic_writer import TopicWriter
from optimizer.worker.batch import Batch
from optimizer.worker.learner import Learner
from optimizer.worker.read_ahead import ReadAhead
from optimizer.worker.recovery import place_cursors, reconcile
from optimizer.worker.upkeep import Upkeep

# A batch this large suggests that more are waiting, and is worth reading ahead for.
BACKLOG_RECORDS = 2000
# Bounds how long a pause takes to reach the decisions.
CATALOG_AGE_S = 0.5
RENEWAL_BURST_S = 0.1


@dataclass(slots=True)
class StepResult:
    """What one step did, for whoever observes the worker."""

    records: int = 0
    seconds: float = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    # When each answered request reached the log, in epoch milliseconds.
    request_times: list[int] = field(default_factory=list)
    # When the step's commits were done, in epoch seconds. None if it made none.
    committed_at: float | None = None
    lag: dict[Partition, int] | None = None


class Worker:
    def __init__(self, services: Services, rng: np.random.Generator, accept_loss: bool = False) -> None:
        log, topics = services.log, services.topics
        self._services, self._catalog, self._clock, self._rng = (
            services,
            services.catalog,
            services.clock,
            rng,
        )
        self._accept_loss = accept_loss
        self._writer = log.writer()
        self._decisions = TopicWriter(log, self._writer, topics.decisions)
        self._synced_at = -np.inf
        self._learner = Learner(services, services.store, self._writer)
        self._decider = Decider(self._learner.replica, services.clock, RENEWAL_BURST_S, rng)
        self._clicked: set[str] = set()
        self._reader = ReadAhead(log.group_reader(topics.group, topics.events), self._learner.sort)
        self.upkeep = Upkeep(services, self._reader, self._learner)
        self._in_step = False

    def step(self, timeout: float) -> StepResult:
        """Raises `Unavailable` when a server is away. The next call recovers."""
        try:
            if not self._in_step:
                self._recover()
            batch = self._reader.next_batch(0 if self.upkeep.sweeping else timeout)
            result = self._process(batch) if batch else StepResult()
            if (lag := self.upkeep.run(result.records)) is not None:
                result.lag, result.committed_at = lag, self._clock()
                self._sync_catalog()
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
        self._writer.close()

    def _process(self, batch: Batch) -> StepResult:
        learner, cursors = self._learner, self._learner.cursors
        # 1. Get the rejects acknowledged.
        self._sync_catalog()
        batch = learner.admit(batch)
        if batch.size >= BACKLOG_RECORDS:
            self._reader.start()
        outcomes = {"request": len(batch.request_times), "rejected": len(batch.rejections)}
        # 2. Learn. With nothing to answer, this is the only call.
        answering = bool(batch.asked) or any(batch.decisions.values())
        if batch.lessons or not answering:
            moves = [cursors[p].move(end, 0 if answering else end) for p, end in batch.ends.items()]
            receipt = learner.commit(moves, batch.lessons)
            outcomes |= receipt.outcomes
            self._clicked.update(receipt.clicked)
        if answering:
            # 3. Decide.
            pending = self._decide(batch)
            # 4. Store the decisions.
            learner.commit([cursors[p].move(end, end, batch.decisions[p]) for p, end in batch.ends.items()], pending)
        # 5. Publish them. Upkeep then commits the group's offsets.
        self._publish(batch.decisions)
        now = self._clock()
        return StepResult(batch.size, now - batch.now_ms / 1000, outcomes, batch.request_times, now)

    def _decide(self, batch: Batch) -> dict[str, Lesson]:
        """Fill in the batch's decisions. Returns the journal rows that count them as pending."""
        experiments = self._catalog.experiments
        due = [
            experiment
            for name, asked in batch.asked.items()
            if (experiment := experiments.get(name))
            and self._decider.is_due(experiment, len(asked.requests), experiment.token in self._clicked)
        ]
        if due:
            self._clicked.difference_update(experiment.token for experiment in due)
            self._learner.replica.fetch(due)
            self._decider.renew(due)
        pending = {}
        for name, asked in batch.asked.items():
            if name in experiments:
                # A large batch takes a while, and a pause must not wait for the next.
                self._sync_catalog()
                experiment = self._catalog.experiments[name]
                decisions = self._decider.decide(experiment, asked.requests)
                if rows := self._decider.take_pending_rows(experiment):
                    pending[experiment.token] = Lesson(rows=rows)
            else:
                decisions = [refusal(request, "unknown_experiment") for request in asked.requests]
            for outbox, decision in zip(asked.outboxes, decisions, strict=True):
                outbox.append(encode(decision))
        return pending

    def _publish(self, decisions: dict[Partition, list[bytes]]) -> None:
        for partition, values in decisions.items():
            self._decisions.send(values, lane=partition.number)
        self._writer.flush()
        self.upkeep.note_published()

    def _recover(self) -> None:
        self._catalog.sync()
        assigned = self._reader.assignment()
        progress = reconcile(self._services, self._accept_loss)
        # The option covers the loss that the user was told about, not later ones.
        self._accept_loss = False
        cursors = place_cursors(self._services, progress, assigned, self.upkeep.published)
        self._learner.cursors = cursors
        unsure = [
            p for p, cursor in cursors.items() if (cursor.offsets.answered or 0) > self._published(p, progress.group)
        ]
        self._publish({partition: self._services.store.stored_decisions(partition) for partition in unsure})
        self._reader.seek({partition: cursor.position for partition, cursor in cursors.items()})
        self.upkeep.restart(progress.partitions)
        self._in_step = True

    def _published(self, partition: Partition, group: dict[Partition, int]) -> int:
        return max(group.get(partition, 0), self.upkeep.published.get(partition, 0))

    def _sync_catalog(self) -> None:
        if abs((now := self._clock()) - self._synced_at) > CATALOG_AGE_S:
            self._catalog.sync()
            self._synced_at = now
