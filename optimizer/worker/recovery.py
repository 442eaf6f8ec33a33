"""Finds out where a worker stands: at its start, and whenever it is out of step."""

import logging
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from optimizer.errors import AdbanditError, CatalogLost, OutOfStep
from optimizer.events.rejections import rejected_since
from optimizer.experiments.experiment import UNCLAIMED
from optimizer.services import Services
from optimizer.stream.ports import Partition
from optimizer.stream.progress import Progress, describe_losses, next_record_time
from optimizer.stream.store import Commit, Gap, OffsetUpdate, Store
from optimizer.worker.cursor import Cursor

logger = logging.getLogger(__name__)


def reconcile(services: Services, store: Store, accept_loss: bool) -> Progress:
    """Give every partition offsets in the store that the log can serve, or stop and say what is lost."""
    progress = services.progress(store)
    lineage, losses = progress.stored.lineage, progress.losses()
    catalog = catalog_id(services, store, lineage.catalog, accept_loss)
    if losses and not accept_loss:
        raise AdbanditError(
            f"{describe_losses(losses)} Nothing was skipped. To keep the counts so far and go on with what Kafka "
            "holds now, run the command once with --accept-loss; the report will note the gap."
        )
    new = {p: progress.learned(p) for p in progress.partitions if p not in progress.stored.learned}
    if not new and not losses and catalog == lineage.catalog:
        return progress
    # A source's topic is expected to be older than our reading of it.
    before_our_time = [Gap("expired", p, 0, start) for p, start in new.items() if start and not p.source]
    gaps = tuple(_dated(services, gap) for gap in (*losses, *before_our_time))
    store.set_lineage(replace(lineage, gaps=tuple(dict.fromkeys(lineage.gaps + gaps)), catalog=catalog))
    for gap in losses:
        if gap.cause == "recreated":
            store.forget(gap.partition)
    store.register(new)
    if losses:
        logger.warning("%s Going on, as asked.", describe_losses(losses))
        _step_over(store, progress)
    return services.progress(store)


def catalog_id(services: Services, store: Store, known: str, accept_loss: bool = False) -> str:
    """Stops if the experiments' topic was made anew, until every experiment that has counts is defined again."""
    catalog = services.catalog
    assert catalog.partition is not None
    if known not in ("", catalog.partition.topic_id) and not accept_loss:
        undefined = store.tokens() - {e.token for e in (*catalog.experiments.values(), UNCLAIMED)}
        if undefined or not catalog.experiments:
            raise CatalogLost(
                f"The topic {services.topics.experiments} was deleted and recreated, and the experiments' definitions "
                "and pauses were lost with it. Run `adbandit apply` for each experiment, and pause what was paused. "
                "To go on without some of them, run the command once with --accept-loss."
            )
    return catalog.partition.topic_id


def _dated(services: Services, gap: Gap) -> Gap:
    following = next_record_time(services.log, gap.partition, gap.end) if gap.cause == "expired" else None
    return replace(gap, resumed_at=following or services.now_ms())


def _step_over(store: Store, progress: Progress) -> None:
    stored = store.offsets()

    def update(partition: Partition, shard: int) -> OffsetUpdate:
        before = stored.learned[partition][shard]
        return OffsetUpdate(partition, before, min(max(before, progress.starts[partition]), progress.ends[partition]))

    store.commit([Commit([update(p, shard) for p in progress.partitions]) for shard in range(stored.shards)])


def place_cursors(
    services: Services, progress: Progress, assigned: Collection[tuple[str, int]], published: Mapping[Partition, int]
) -> dict[Partition, Cursor]:
    """`published` is how far this worker knows that requests were answered, which Kafka may not know yet.

    While there is no state, the cursors only answer, and sources get none.
    """
    stored, has_state = progress.stored, progress.stored.shards > 0
    mine = [partition for partition in progress.partitions if (partition.topic, partition.number) in assigned]
    if not {(p.topic, p.number) for p in mine} >= set(assigned) or (
        has_state and stored.learned.keys() & mine != set(mine)
    ):
        raise OutOfStep
    answered = {p: min(max(progress.answered(p), published.get(p, 0)), progress.ends[p]) for p in mine if not p.source}
    services.store.answer([OffsetUpdate(p, stored.answered.get(p, -1), offset) for p, offset in answered.items()], {})
    learned = {p: stored.learned[p] if has_state else () for p in mine if has_state or not p.source}
    # These may have been judged before, by a worker whose counts Redis or one of its shards has lost.
    replays = {p: min(at) for p, at in learned.items() if at and min(at) < max(answered.get(p, 0), *at)}
    rejected = rejected_since(services.log, services.topics.rejected, replays)
    return {
        p: Cursor(p, at, answered.get(p), progress.settled(p), rejected.get(p, {}), stored.watermarks.get(p, 0))
        for p, at in learned.items()
    }
