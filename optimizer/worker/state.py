"""Sees to it that Redis has a state: creates, migrates or restores it, while the worker goes on answering."""

import logging
from collections.abc import Generator

from optimizer.counts.checkpoints import Checkpoint, last_checkpoint
from optimizer.counts.replica import Replica
from optimizer.errors import OutOfStep
from optimizer.services import Services
from optimizer.stream.progress import Progress
from optimizer.worker.migration import migrate
from optimizer.worker.recovery import reconcile
from optimizer.worker.restore import restore

logger = logging.getLogger(__name__)


class StateKeeper:
    def __init__(self, services: Services, replica: Replica, accept_loss: bool) -> None:
        self._services, self._store, self._replica = services, services.store, replica
        # It covers the loss that the user was told about, and not later ones.
        self._accept_loss = accept_loss
        self._checkpoint: Checkpoint | None = None
        self._restoring: Generator[tuple[int, int]] | None = None
        self.has_state = False

    def check(self) -> Progress:
        """Called at each recovery. Raises `AdbanditError` where records are lost and nobody has accepted that."""
        progress = self._services.progress()
        if progress.stored.shards and not self._is_outdated(progress):
            return self._use_live_state()
        if progress.stored.state:
            self._store.retire(progress.stored.state)
        self.has_state = False
        if not self._restoring and not self._store.format1(claim=True):
            self._checkpoint = last_checkpoint(self._services.log, self._services.topics.checkpoints)
            self._replica.seed(self._checkpoint)
            if not self._checkpoint and not progress.forgotten:
                draft = self._store.draft()
                draft.promote(replace=False)
                draft.tidy()
                return self._use_live_state()
        return self._services.progress()

    def take_charge(self, is_in_charge: bool) -> None:
        """Only one worker restores: the one that has the first partition."""
        if self.has_state or not is_in_charge:
            self.stop()
        elif not self._restoring:
            self._restoring = self._restore()

    def go_on(self) -> bool:
        """Takes one step of a restore, if one is under way. Raises `OutOfStep` when it is done."""
        steps, self._restoring = self._restoring, None
        if steps and next(steps, None) is None:
            raise OutOfStep
        self._restoring = steps
        return steps is not None

    def stop(self) -> None:
        steps, self._restoring = self._restoring, None
        if steps:
            steps.close()

    def _use_live_state(self) -> Progress:
        progress = reconcile(self._services, self._store, self._accept_loss)
        if forgotten := progress.forgotten:
            logger.warning("Redis lacks %s records that workers had finished. Learning them again.", f"{forgotten:,}")
        self.has_state, self._accept_loss, self._checkpoint = True, False, None
        self._replica.seed(None)
        return progress

    def _is_outdated(self, progress: Progress) -> bool:
        """Whether Redis went so far back that Kafka no longer has the records since, but a checkpoint does."""
        if not any(gap.cause == "expired" for gap in progress.losses()):
            return False
        checkpoint = last_checkpoint(self._services.log, self._services.topics.checkpoints)
        return checkpoint is not None and checkpoint.is_ahead_of(progress.stored.learned)

    def _restore(self) -> Generator[tuple[int, int]]:
        if self._store.format1():
            logger.info("Migrating the state in Redis from format 1.")
            yield from migrate(self._services)
        else:
            origin = "the last checkpoint" if self._checkpoint else "the start of the log"
            logger.warning("Redis lacks the counts. Restoring them from %s, and answering meanwhile.", origin)
            yield from restore(self._services, self._checkpoint, self._accept_loss)
        logger.info("The counts are in Redis.")
