"""Reads a stretch of the log through a learner, outside the consumer group."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from optimizer.events.rejections import rejected_since
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.ports import Partition
from optimizer.stream.progress import Progress, in_log, lowest
from optimizer.stream.scan import scan_polls
from optimizer.worker.batch import Batch
from optimizer.worker.cursor import Cursor
from optimizer.worker.learner import Learner


def replay_cursors(
    services: Services, live: Progress, learned: Mapping[Partition, tuple[int, ...]]
) -> dict[Partition, Cursor]:
    """Cursors at these offsets, which judge each record as the live workers did."""
    rejected = rejected_since(services.log, services.topics.rejected, {p: min(at) for p, at in learned.items()})
    return {p: Cursor(p, at, None, live.settled(p), rejected[p]) for p, at in learned.items()}


def batches(
    services: Services, learner: Learner, ends: Mapping[Partition, int], only: Experiment | None = None
) -> Iterator[Batch]:
    """From the learner's cursors to `ends`. The next batch is read and sorted while the caller learns this one."""
    unread = {p: cursor.position for p, cursor in learner.cursors.items() if cursor.position < ends[p]}
    stops = {in_log(partition): ends[partition] for partition in sorted(unread, key=ends.__getitem__)}
    if not unread:
        return
    with closing(services.log.reader()) as reader, ThreadPoolExecutor(1) as thread:
        upcoming = (learner.sort(polled, only) for polled in scan_polls(reader, lowest(unread), stops))
        ahead = thread.submit(next, upcoming, None)
        while (batch := ahead.result()) is not None:
            ahead = thread.submit(next, upcoming, None)
            yield batch


def learn_up_to(
    services: Services, learner: Learner, ends: Mapping[Partition, int], only: Experiment | None = None
) -> Iterator[Batch]:
    """Yields each batch once it is learned. `ends` must have been measured just now."""
    began, cursors = int(services.clock()), learner.cursors

    def finish(reached: Mapping[Partition, int]) -> None:
        """A partition that has been read to its end no longer holds back the expiry of ids."""
        for partition in reached:
            cursors[partition].watermark = began
        learner.move(reached)

    finish({partition: end for partition, end in ends.items() if cursors[partition].position >= end})
    for batch in batches(services, learner, ends, only):
        if only:
            learner.advance_watermarks(batch)
        settled = batch if only else learner.settle(batch)
        learner.learn(settled)
        if reached := {partition: end for partition, end in settled.ends.items() if end >= ends[partition]}:
            finish(reached)
        yield settled
        learner.sweep(cursors, batch.size)
    finish(ends)
