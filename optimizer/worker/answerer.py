"""The half of the step that answers requests: it decides, stores the decisions, and publishes them."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from optimizer.events.messages import Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.serving.decider import Decider
from optimizer.serving.requests import refusals
from optimizer.stream.ports import Partition, Writer
from optimizer.stream.progress import Progress
from optimizer.stream.store import OffsetUpdate
from optimizer.stream.topic_writer import TopicWriter
from optimizer.worker.batch import Batch
from optimizer.worker.learner import Learner

RENEWAL_BURST_S = 0.1


class Answerer:
    def __init__(self, services: Services, learner: Learner, writer: Writer, rng: np.random.Generator) -> None:
        self._catalog, self._store, self._learner, self._writer = services.catalog, services.store, learner, writer
        self._topic = TopicWriter(services.log, writer, services.topics.decisions)
        self.decider = Decider(learner.replica, services.clock, RENEWAL_BURST_S, rng, services=services)
        # Every request below these offsets has a decision that Kafka acknowledged.
        self.published: dict[Partition, int] = {}
        # The tokens of the experiments with a click that their shares do not know of.
        self.clicked: set[str] = set()
        self._decided: dict[str, Experiment] = {}
        # As the store holds them. A batch with no requests moves only the cursors.
        self._stored: dict[Partition, int] = {}

    def restart(self, progress: Progress) -> None:
        """Publishes the stored decisions again, unless it is certain that Kafka has them."""
        self._stored = self._answered()
        known = {p: max(progress.group.get(p, 0), self.published.get(p, 0)) for p in self._stored}
        unsure = [partition for partition, offset in self._stored.items() if offset > known[partition]]
        self._publish({partition: self._store.stored_decisions(partition) for partition in unsure})

    def can_go_first(self, batch: Batch) -> bool:
        """Whether the batch's decisions would be the same before it is learned as after."""
        experiments, fits = self._catalog.experiments, self.decider.fits
        if batch.has_doubts or batch.rules.experiments is not experiments:
            return False
        asked = batch.asked.items()
        return not batch.events or all(fits.would_serve(experiments[name], len(own.requests)) for name, own in asked)

    def decide(self, batch: Batch, sync_catalog: Callable[[], None]) -> None:
        """Fills in the batch's decisions."""
        experiments = self._catalog.experiments
        due = [
            experiment
            for name, asked in batch.asked.items()
            if (experiment := experiments.get(name))
            and self.decider.is_due(experiment, len(asked.requests), experiment.token in self.clicked)
        ]
        if due:
            self.clicked.difference_update(experiment.token for experiment in due)
            self._learner.replica.fetch(due)
            self.decider.renew(due)
        for name, asked in batch.asked.items():
            asked.answer(partial(self._decide, name, sync_catalog))

    def store(self, batch: Batch) -> None:
        self._advance(batch.ends)
        if any(batch.decisions.values()):
            self._save(batch.decisions)

    def publish(self, batch: Batch) -> None:
        self._publish(batch.decisions)

    def skip_to(self, positions: Mapping[Partition, int]) -> None:
        """Over records that are no requests. It also checks that no other worker has answered meanwhile."""
        self._advance(positions)
        self._save({})
        self.published = self._answered()

    def take_pending(self) -> dict[str, list[bytes]]:
        """Journal frames that tell other processes about this one's decisions."""
        decided, self._decided = self._decided, {}
        current = filter(None, map(self._catalog.experiments.get, decided))
        return {e.token: frames for e in current if (frames := self.decider.take_pending_rows(e))}

    def report_pending(self) -> None:
        if frames := self.take_pending():
            self._store.append(frames)

    def _decide(self, name: str, sync_catalog: Callable[[], None], requests: list[Request]) -> list[Decision]:
        # A large batch takes a while, and a pause must not wait for the next.
        sync_catalog()
        if experiment := self._catalog.experiments.get(name):
            self._decided[name] = experiment
            return self.decider.decide(experiment, requests)
        return [no for request in requests for no in refusals(request, "unknown_experiment")]

    def _answered(self) -> dict[Partition, int]:
        return {p: cursor.answered for p, cursor in self._learner.cursors.items() if cursor.answered is not None}

    def _advance(self, ends: Mapping[Partition, int]) -> None:
        for partition, end in ends.items():
            if (cursor := self._learner.cursors[partition]).answered is not None:
                cursor.answered = max(cursor.answered, end)

    def _save(self, decisions: Mapping[Partition, list[bytes]]) -> None:
        if answered := self._answered():
            self._store.answer([OffsetUpdate(p, self._stored[p], offset) for p, offset in answered.items()], decisions)
        self._stored = answered

    def _publish(self, decisions: Mapping[Partition, list[bytes]]) -> None:
        for partition, values in decisions.items():
            self._topic.send(values, lane=partition.number)
        self._writer.flush()
        self.published = self._answered()
