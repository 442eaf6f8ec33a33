"""Finds out where a worker stands: at its start, and whenever it is out of step."""

import logging
from collections.abc import Collection, Mapping

from optimizer.errors import AdbanditError, OutOfStep
from optimizer.ports import Gap, Move, Offsets, Partition, Store, StoreHealth
from optimizer.rejections import rejected_since
from optimizer.services import Services
from optimizer.worker.cursor import Cursor
from optimizer.worker.survey import Survey, dated, describe_losses

logger = logging.getLogger(__name__)


def refuse_eviction(health: StoreHealth) -> None:
    if health.limit_bytes and health.eviction != "noeviction":
        raise AdbanditError(
            f"Redis evicts keys when it is full (maxmemory-policy {health.eviction}), which would break the "
            "counts. Set maxmemory-policy to noeviction."
        )


def reconcile(services: Services, accept_loss: bool) -> Survey:
    """Give every partition offsets in the store that the log can serve, or stop and say what is lost."""
    store = services.store
    refuse_eviction(store.health())
    survey = Survey.take(services)
    losses = survey.losses()
    if losses and not accept_loss:
        raise AdbanditError(
            f"{describe_losses(losses)} Nothing was skipped. To keep the counts so far and go on with what Kafka "
            "holds now, run `adbandit optimize --accept-loss` once; the report will note the gap."
        )
    if forgotten := survey.forgotten:
        logger.warning("Redis lacks %s records that workers had finished. Learning them again.", f"{forgotten:,}")
    new = {
        partition: Offsets(survey.learned(partition), survey.answered(partition))
        for partition in survey.partitions
        if partition not in survey.stored.learned or partition not in survey.stored.answered
    }
    if not new and not losses:
        return survey
    before_our_time = [p for p in new if p not in survey.stored.learned and new[p].learned > 0]
    for gap in (*losses, *(Gap("expired", p, 0, new[p].learned) for p in before_our_time)):
        store.record_gap(dated(services, gap))
    store.register(new)
    if losses:
        logger.warning("%s Going on, as asked.", describe_losses(losses))
        _step_over(store, survey)
    return Survey.take(services)


def _step_over(store: Store, survey: Survey) -> None:
    stored = store.progress()
    moves = []
    for partition in survey.partitions:
        before = stored.learned[partition], stored.answered[partition]
        after = (min(max(offset, survey.starts[partition]), survey.ends[partition]) for offset in before)
        moves.append(Move(partition, Offsets(*before), Offsets(*after)))
    store.commit(moves, {})


def place_cursors(
    services: Services,
    survey: Survey,
    assigned: Collection[tuple[str, int]],
    published: Mapping[Partition, int],
) -> dict[Partition, Cursor]:
    """`published` is how far this worker knows that requests were answered, which Kafka may not know yet."""
    mine = [partition for partition in survey.partitions if (partition.topic, partition.number) in assigned]
    if len(mine) < len(assigned) or not all(p in survey.stored.learned and p in survey.stored.answered for p in mine):
        raise OutOfStep
    moves = []
    for partition in mine:
        before = Offsets(survey.stored.learned[partition], survey.stored.answered[partition])
        answered = max(survey.answered(partition), published.get(partition, 0), survey.starts[partition])
        moves.append(Move(partition, before, Offsets(before.learned, min(answered, survey.ends[partition]))))
    services.store.commit(moves, {})
    replays = {move.partition: move.after.learned for move in moves if move.after.learned < (move.after.answered or 0)}
    rejected = rejected_since(services.log, services.topics.rejected, replays)
    return {
        partition: Cursor(
            partition,
            after,
            after.answered or 0,
            rejected.get(partition, {}),
            survey.stored.clocks.get(partition, 0),
        )
        for partition, _, after, *_ in moves
    }
