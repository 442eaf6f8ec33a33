"""Keeps a server's replica at the best counts to be had: the store's, or else the last known, or a checkpoint's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import RLock

from optimizer.counts.replica import Replica
from optimizer.errors import AdbanditError, OutOfStep, Unavailable
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.scan import partitions_of


class LastCounts:
    """Its methods block, and are for one thread at a time. `lock` guards the replica against refits."""

    def __init__(self, services: Services, replica: Replica, lock: RLock) -> None:
        self._services, self._replica, self._lock = services, replica, lock
        # False while an even split would only come from not knowing what was learned.
        self.are_known = False
        # True while Redis answers, but lacks what workers had learned.
        self.are_lost = False
        self._was_read = self._tried_checkpoint = False

    def refresh(self, experiments: Sequence[Experiment], pending: Mapping[str, list[bytes]]) -> list[Experiment]:
        """Stores this server's pending decisions and returns the experiments that have news. Raises `AdbanditError`."""
        try:
            changed = self._read(experiments, pending)
        except AdbanditError:
            if not (self._was_read or self._tried_checkpoint):
                self._start_from_checkpoint()
            raise
        self._was_read = self.are_known = True
        return changed

    def _read(self, experiments: Sequence[Experiment], pending: Mapping[str, list[bytes]]) -> list[Experiment]:
        store, self.are_lost = self._services.store, False
        if pending:
            # There is nowhere to note them before the first worker has run.
            with suppress(OutOfStep):
                store.append(pending)
        with self._lock:
            bookmarks = self._replica.bookmarks(experiments)
        tails = store.read(bookmarks) or {}
        starts_over = not self._was_read or any(
            tail and tail.snapshot is not None for some in tails.values() for tail in some
        )
        if starts_over and self._services.progress().forgotten:
            self.are_lost = True
            raise Unavailable("Redis has lost counts, which a worker has yet to restore")
        with self._lock:
            self._replica.absorb(tails)
        return [experiment for experiment in experiments if experiment.token in tails]

    def _start_from_checkpoint(self) -> None:
        log, topics = self._services.log, self._services.topics
        self.are_known = not any(log.group_offsets(topics.group, partitions_of(log, *topics.events)).values())
        self._tried_checkpoint = True
