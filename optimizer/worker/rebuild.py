"""Rebuilds the store from the log, beside the live state, and then switches to it."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from optimizer.errors import AdbanditError
from optimizer.events.rejections import rejected_since
from optimizer.services import Services
from optimizer.stream.ports import Partition, Reader
from optimizer.stream.progress import Progress, dated, describe_losses
from optimizer.stream.scan import scan
from optimizer.stream.store import Gap, Offsets
from optimizer.worker.cursor import Cursor
from optimizer.worker.learner import Learner
from optimizer.worker.recovery import refuse_eviction

# Passes go on until one is this short, so that workers have little to learn again after the switch.
SHORT_PASS = 1000
MOST_PASSES = 10


class Rebuilt(NamedTuple):
    records: int
    gaps: list[Gap]


def rebuild_store(services: Services, accept_loss: bool, on_progress: Callable[[int, int], None]) -> Rebuilt:
    """`on_progress` gets the records done and the records known so far. No request is answered."""
    log, store = services.log, services.store
    refuse_eviction(store.health())
    progress = Progress.measure(services)
    services.catalog.sync()
    gaps = [Gap("expired", partition, 0, start) for partition, start in progress.starts.items() if start]
    _refuse_to_lose_counts(progress)
    if gaps and not accept_loss:
        raise AdbanditError(
            "Kafka no longer holds everything. "
            f"{describe_losses(gaps)} To count only what is left, run `adbandit rebuild --accept-loss`."
        )
    gaps = [dated(services, gap) for gap in gaps]
    draft = store.draft()
    try:
        draft.register({partition: Offsets(start, None) for partition, start in progress.starts.items()})
        for gap in gaps:
            draft.record_gap(gap)
        with closing(log.writer()) as writer, closing(log.reader()) as reader:
            learner = Learner(services, draft, writer)
            rejected = rejected_since(log, services.topics.rejected, progress.starts)
            for partition, start in progress.starts.items():
                settled = max(progress.answered(partition), progress.stored.learned.get(partition, 0))
                learner.cursors[partition] = Cursor(partition, Offsets(start, None), settled, rejected[partition])
            records = _learn_everything(services, reader, learner, on_progress)
        draft.promote()
    finally:
        draft.tidy()
    return Rebuilt(records, gaps)


def _refuse_to_lose_counts(progress: Progress) -> None:
    gaps = [*progress.stored.gaps, *progress.losses()]
    irreplaceable = sum(gap.end - gap.start for gap in gaps if gap.cause != "expired")
    for partition, learned in progress.stored.learned.items():
        skipped = sum(
            g.end - g.start for g in progress.stored.gaps if g.partition == partition and g.cause == "expired"
        )
        irreplaceable += max(min(learned, progress.starts.get(partition, 0)) - skipped, 0)
    if irreplaceable:
        raise AdbanditError(
            f"Redis holds the counts of {irreplaceable:,} records that Kafka no longer has, and a rebuild would "
            "destroy them. Nothing was changed. To count only what Kafka holds, rebuild into an empty Redis or "
            "another database number (--redis URL --accept-loss)."
        )


def _learn_everything(
    services: Services, reader: Reader, learner: Learner, on_progress: Callable[[int, int], None]
) -> int:
    cursors, done = learner.cursors, 0
    for _ in range(MOST_PASSES):
        began, ends = int(services.clock()), services.log.ends(cursors)
        starts = {partition: cursor.position for partition, cursor in cursors.items()}
        length = sum(ends.values()) - sum(starts.values())
        total = done + length
        _finish(learner, {p: end for p, end in ends.items() if starts[p] == end}, began)
        for records in scan(reader, starts, ends):
            batch = learner.admit(learner.sort([records]))
            partition, end = records.partition, batch.ends[records.partition]
            learner.commit([cursors[partition].move(end)], batch.lessons)
            if end == ends[partition]:
                _finish(learner, {partition: end}, began)
            learner.compact()
            learner.sweep(cursors, len(records.offsets))
            done += len(records.offsets)
            on_progress(done, total)
        _finish(learner, ends, began)
        if length < SHORT_PASS:
            break
    while learner.sweep(cursors, 0):
        pass
    return done


def _finish(learner: Learner, ends: dict[Partition, int], time: int) -> None:
    """A partition that has been read to its end no longer holds back the expiry of ids."""
    for partition in ends:
        learner.cursors[partition].clock = time
    learner.commit([learner.cursors[partition].move(end) for partition, end in ends.items()], {})
