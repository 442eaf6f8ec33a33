"""Finds out where a worker stands: at its start, and whenever it is out of step."""

import logging
from collections.abc import Collection, Mapping

from optimizer.errors import AdbanditError, OutOfStep
from optimizer.events.rejections import rejected_since
from optimizer.services import Services
from optimizer.stream.ports import Partition
from optimizer.stream.progress import Progress, dated, describe_losses
from optimizer.stream.store import Gap, Offsets, OffsetUpdate, Store, StoreHealth
from optimizer.worker.cursor import Cursor

logger = logging.getLogger(__name__)


def refuse_eviction(health: StoreHealth) -> None:
    if health.limit_bytes and health.eviction != "noeviction":
        raise AdbanditError(
            f"Redis evicts keys when it is full (maxmemory-policy {health.eviction}), which would break the "
            "counts. Set maxmemory-policy to noeviction."
        )


def reconcile(services: Services, accept_loss: bool) -> Progress:
    """Give every partition offsets in the store that the log can serve, or stop and say what is lost."""
    store = services.store
    refuse_eviction(store.health())
    progress = Progress.measure(services)
    losses = progress.losses()
    if losses and not accept_loss:
        raise AdbanditError(
            f"{describe_losses(losses)} Nothing was skipped. To keep the counts so far and go on with what Kafka "
            "holds now, run `adbandit optimize --accept-loss` once; the report will note the gap."
        )
    if forgotten := progress.forgotten:
        logger.warning("Redis lacks %s records that workers had finished. Learning them again.", f"{forgotten:,}")
    new = {
        partition: Offsets(progress.learned(partition), progress.answered(partition))
        for partition in progress.partitions
        if partition not in progress.stored.learned or partition not in progress.stored.answered
    }
    if not new and not losses:
        return progress
    before_our_time = [p for p in new if p not in progress.stored.learned and new[p].learned > 0]
    for gap in (*losses, *(Gap("expired", p, 0, new[p].learned) for p in before_our_time)):
        store.record_gap(dated(services, gap))
    store.register(new)
    if losses:
        logger.warning("%s Going on, as asked.", describe_losses(losses))
        _step_over(store, progress)
    return Progress.measure(services)


def _step_over(store: Store, progress: Progress) -> None:
    stored = store.progress()
    moves = []
    for partition in progress.partitions:
        before = stored.learned[partition], stored.answered[partition]
        after = (min(max(offset, progress.starts[partition]), progress.ends[partition]) for offset in before)
        moves.append(OffsetUpdate(partition, Offsets(*before), Offsets(*after)))
    store.commit(moves, {})


def place_cursors(
    services: Services,
    progress: Progress,
    assigned: Collection[tuple[str, int]],
    published: Mapping[Partition, int],
) -> dict[Partition, Cursor]:
    """`published` is how far this worker knows that requests were answered, which Kafka may not know yet."""
    mine = [partition for partition in progress.partitions if (partition.topic, partition.number) in assigned]
    if len(mine) < len(assigned) or not all(
        p in progress.stored.learned and p in progress.stored.answered for p in mine
    ):
        raise OutOfStep
    moves = []
    for partition in mine:
        before = Offsets(progress.stored.learned[partition], progress.stored.answered[partition])
        answered = max(progress.answered(partition), published.get(partition, 0), progress.starts[partition])
        moves.append(OffsetUpdate(partition, before, Offsets(before.learned, min(answered, progress.ends[partition]))))
    services.store.commit(moves, {})
    replays = {move.partition: move.after.learned for move in moves if move.after.learned < (move.after.answered or 0)}
    rejected = rejected_since(services.log, services.topics.rejected, replays)
    return {
        partition: Cursor(
            partition,
            after,
            after.answered or 0,
            rejected.get(partition, {}),
            progress.stored.clocks.get(partition, 0),
        )
        for partition, _, after, *_ in moves
    }
