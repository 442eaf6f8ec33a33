"""Keeps a server's replica at the best counts to be had: the store's, or else the last known, or a checkpoint's."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from threading import RLock

from optimizer.counts.checkpoints import last_checkpoint
from optimizer.counts.replica import Replica, Tails, unmigrated_tails
from optimizer.errors import AdbanditError, OutOfStep, Unavailable
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services

# While Redis has no state of ours, finding out why is too dear to do for every refresh.
STATELESS_LOOK_S = 2


class LastCounts:
    """Its methods block, and are for one thread at a time. `lock` guards the replica against refits."""

    def __init__(self, services: Services, replica: Replica, lock: RLock) -> None:
        self._services, self._replica, self._lock = services, replica, lock
        # False while an even split would only come from not knowing what was learned.
        self.are_known = False
        # Whether Redis answered the last time, even if it had lost the counts.
        self.redis_answers = True
        self._was_read = False
        self._next_look = -math.inf

    def refresh(
        self, experiments: Sequence[Experiment], pending: Mapping[str, list[bytes]], ended: Collection[str]
    ) -> Collection[str]:
        """Stores this server's pending decisions, and returns the tokens that have news. Raises `AdbanditError`."""
        with self._lock:
            self._replica.forget(ended)
        try:
            tails = self._checked(self._read(experiments, pending), experiments)
        except AdbanditError:
            if not self.are_known:
                self._start_from_checkpoint()
            raise
        with self._lock:
            self._replica.absorb(tails)
            if not self._was_read:
                self._replica.seed(None)
        self._was_read = self.are_known = True
        return tails.keys()

    def _read(self, experiments: Sequence[Experiment], pending: Mapping[str, list[bytes]]) -> Tails | None:
        store = self._services.store
        with self._lock:
            bookmarks = self._replica.bookmarks(experiments)
        try:
            if pending:
                # There is nowhere to note them before the first worker has run.
                with suppress(OutOfStep):
                    store.append(pending)
            tails = store.read(bookmarks)
        except AdbanditError:
            self.redis_answers = False
            raise
        self.redis_answers = True
        return tails

    def _checked(self, tails: Tails | None, experiments: Sequence[Experiment]) -> Tails:
        """A journal that starts over was most likely compacted, but Redis may also have been emptied or restored."""
        if tails is not None:
            if not self._was_read or any(tail and tail.snapshot is not None for one in tails.values() for tail in one):
                self._refuse_lost_counts()
            return tails
        if time.monotonic() < self._next_look:
            return {}
        if not (unmigrated := unmigrated_tails(self._services.store, experiments)):
            self._refuse_lost_counts()
        self._next_look = time.monotonic() + STATELESS_LOOK_S
        return unmigrated

    def _refuse_lost_counts(self) -> None:
        if self._services.progress().forgotten:
            raise Unavailable("Redis has lost counts, which a worker has yet to restore")

    def _start_from_checkpoint(self) -> None:
        log, topics = self._services.log, self._services.topics
        if checkpoint := last_checkpoint(log, topics.checkpoints):
            with self._lock:
                self._replica.seed(checkpoint)
        # Before a worker has learned anything, an even split is the right one.
        partitions = [partition for topic in topics.events for partition in log.partitions(topic)]
        self.are_known = bool(checkpoint) or not any(log.group_offsets(topics.group, partitions).values())
