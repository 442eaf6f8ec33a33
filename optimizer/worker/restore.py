"""Builds a new state beside the live one, from a checkpoint or from the start of the log, and then switches to it.

Each function here is a generator that yields the records done and the records known so far, so that a worker can
answer requests between its steps.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

import numpy as np
from msgspec.structs import replace

from optimizer.arrays import Bools
from optimizer.counts.checkpoints import Checkpoint, last_checkpoint, write_checkpoint
from optimizer.counts.packing import Array, shard_of
from optimizer.counts.rows import OUTCOME
from optimizer.errors import OutOfStep, Unavailable
from optimizer.experiments.experiment import UNCLAIMED
from optimizer.services import Services
from optimizer.stream.ports import Partition
from optimizer.stream.progress import Progress, ask_log, next_record_time
from optimizer.stream.store import Mode, Store
from optimizer.worker.batch import Batch
from optimizer.worker.learner import Learner
from optimizer.worker.migration import migrate, restore_waiting
from optimizer.worker.recovery import reconcile
from optimizer.worker.replay import batches, learn_up_to, replay_cursors

# Passes go on until one is this short, so that workers have little to learn again after the switch.
SHORT_PASS = 1000
MOST_PASSES = 10

Steps = Iterator[tuple[int, int]]


def rebuild(services: Services, accept_loss: bool) -> Steps:
    """Counts everything again if Kafka still holds it, and otherwise all that came after the last checkpoint."""
    log, topic = services.log, services.topics.checkpoints
    services.catalog.sync()
    yield from migrate(services)
    checkpoint = last_checkpoint(log, topic)
    with suppress(OutOfStep):
        live = Checkpoint.of(services.store, services.now_ms())
        write_checkpoint(log, topic, live)
        checkpoint = live if checkpoint is None or live.adds_to(checkpoint) else checkpoint
    if checkpoint and _holds_everything(services.progress(), checkpoint):
        checkpoint = None
    yield from restore(services, checkpoint, accept_loss, replaces_live=True)


def restore(services: Services, checkpoint: Checkpoint | None, accept_loss: bool, replaces_live: bool = False) -> Steps:
    live, draft = services.progress(), services.store.draft("rebuild" if replaces_live else "restore")
    try:
        with closing(services.log.writer()) as writer:
            learner = Learner(services, draft, writer)
            if checkpoint:
                _load(services, draft, checkpoint)
            progress = reconcile(services, draft, accept_loss)
            if checkpoint:
                yield from _read_back(services, draft, learner, checkpoint, live)
            stored = draft.offsets()
            learner.start(replay_cursors(services, live, {p: stored.learned[p] for p in progress.partitions}), stored)
            yield from _catch_up(services, learner)
        draft.promote(replaces_live)
    except OutOfStep:
        raise Unavailable("The sources changed while the counts were being rebuilt. Nothing was replaced") from None
    finally:
        # What Redis cannot delete now, it deletes after a later checkpoint.
        with suppress(Unavailable):
            draft.tidy()


def _holds_everything(progress: Progress, checkpoint: Checkpoint) -> bool:
    intact = (not progress.starts.get(p, 1) and max(at) <= progress.ends[p] for p, at in checkpoint.learned.items())
    return all(intact) and not checkpoint.lineage.gaps


def _load(services: Services, draft: Store, checkpoint: Checkpoint) -> None:
    counted = {token for shard in checkpoint.shards for token in shard.counts}
    # An experiment that is not known has been reset or deleted since.
    experiments = [e for e in (*services.catalog.experiments.values(), UNCLAIMED) if e.token in counted]
    for experiment in experiments:
        draft.load(experiment.token, checkpoint.counts(experiment).to_snapshot(), checkpoint.marks(experiment.token))
    draft.register({partition: max(offsets) for partition, offsets in checkpoint.learned.items()})
    draft.set_lineage(checkpoint.lineage)
    waiting = np.frombuffer(b"".join(shard.waiting for shard in checkpoint.shards), OUTCOME)
    restore_waiting(draft, waiting, [experiment.token for experiment in experiments])


def _read_back(services: Services, draft: Store, learner: Learner, checkpoint: Checkpoint, live: Progress) -> Steps:
    """Remembers the ids that the checkpoint's counts hold, then counts what only some of its shards had learned."""
    learned = {p: offsets for p, offsets in checkpoint.learned.items() if p in live.starts}
    ends = {partition: min(max(offsets), live.ends[partition]) for partition, offsets in learned.items()}
    oldest = {partition: min(offsets) for partition, offsets in learned.items()}
    for partition, offset in (item for shard in checkpoint.shards for item in shard.remembered_from):
        oldest[partition] = min(offset, oldest.get(partition, offset))
    _note_forgotten(services, draft, checkpoint, {p: live.starts[p] for p in learned if oldest[p] < live.starts[p]})

    def chosen(batch: Batch, mode: Mode, origins: Array) -> Bools:
        offsets = np.array([learned[cursor.partition] for cursor, _ in batch.parts])[origins["partition"]]
        was_counted: Bools = origins["offset"] < np.choose(shard_of(origins, len(checkpoint.shards)), offsets.T)
        return was_counted if mode is Mode.REMEMBER else ~was_counted & (origins["offset"] < offsets.max(1))

    stored, done = draft.offsets(), 0
    for mode, wanted in ((Mode.REMEMBER, oldest), (Mode.COUNT, {p: min(offsets) for p, offsets in learned.items()})):
        starts = {partition: max(wanted[partition], live.starts[partition]) for partition in learned}
        cursors = replay_cursors(services, live, {p: (start,) * stored.shards for p, start in starts.items()})
        for partition, cursor in cursors.items():
            cursor.settled = ends[partition]
        learner.start(cursors, stored)
        total = done + sum(max(ends[partition] - start, 0) for partition, start in starts.items())
        for batch in batches(services, learner, ends):
            learner.relearn(batch, partial(chosen, batch, mode), mode)
            done += batch.size
            yield done, total


def _note_forgotten(services: Services, draft: Store, checkpoint: Checkpoint, starts: dict[Partition, int]) -> None:
    """Kafka no longer has the ids from before these offsets, so a copy of one could pass for a new event."""
    if starts:
        times = [next_record_time(services.log, partition, start) for partition, start in starts.items()]
        since = max(min(time or checkpoint.taken_at, checkpoint.taken_at) for time in times)
        lineage = draft.offsets().lineage
        draft.set_lineage(replace(lineage, remembers_from=max(since, lineage.remembers_from)))


def _catch_up(services: Services, learner: Learner) -> Steps:
    done = 0
    for _ in range(MOST_PASSES):
        ends = ask_log(services.log.ends, learner.cursors)
        length = sum(max(end - learner.cursors[partition].position, 0) for partition, end in ends.items())
        total = done + length
        for batch in learn_up_to(services, learner, ends):
            learner.compact()
            done += batch.size
            yield done, total
        if length < SHORT_PASS:
            break
    while learner.sweep(learner.cursors, 0):
        yield done, done
