"""Copies a state of format 1 into a new state. Killed part way, it starts again with nothing lost."""

from collections.abc import Collection, Iterator

from optimizer.counts.commits import expiries_of, trimmed
from optimizer.counts.format1 import converted_counts, converted_ids
from optimizer.counts.packing import Array, shard_of
from optimizer.counts.rows import owner_of
from optimizer.experiments.experiment import UNCLAIMED
from optimizer.services import Services
from optimizer.stream.store import Commit, Events, Lineage, Mode, OffsetUpdate, Store

WAITING_AT_ONCE = 20_000


def migrate(services: Services) -> Iterator[tuple[int, int]]:
    """Does nothing unless Redis holds format 1. Yields the ids done, twice, since their number is not known."""
    if (old := services.store.format1(claim=True)) is None:
        return
    image, draft = old.image(), services.store.draft("migration")
    experiments = {experiment.token: experiment for experiment in services.catalog.experiments.values()}
    try:
        for token, stored in image.counts.items():
            counts = converted_counts(*stored, experiments.get(token, UNCLAIMED))
            draft.load(token, counts.to_snapshot(), image.marks.get(token, {}))
        done = last_expiry = 0
        for entries in old.ids():
            views, clicks, waiting = converted_ids(entries)
            remembered = Events(UNCLAIMED.token, b"", *trimmed(views, 0), outcomes=clicks.tobytes())
            draft.commit([Commit(events=[remembered], expiries=expiries_of(views), mode=Mode.REMEMBER)])
            restore_waiting(draft, waiting, image.counts)
            last_expiry = max([last_expiry, *expiries_of(views, waiting)])
            done += len(entries)
            yield done, done
        draft.register(dict(image.learned))
        watermarks = dict(image.watermarks)
        updates = [OffsetUpdate(p, offset, offset, watermarks.get(p, 0)) for p, offset in image.learned]
        # Format 1 did not note where its ids came from, so they may be from anywhere in the log.
        starts = services.progress().starts
        trail = [(partition, starts.get(partition, 0), last_expiry) for partition, _ in image.learned]
        draft.commit([Commit(updates, trail=trail)])
        draft.set_lineage(Lineage(old.gaps(), old_digests_until=last_expiry))
        draft.promote(replace=False)
    finally:
        draft.tidy()


def restore_waiting(draft: Store, outcomes: Array, tokens: Collection[str]) -> None:
    """Has these clicks and conversions wait again, where they belong to one of these experiments."""
    shards, token_of = draft.offsets().shards, {owner_of(token): token for token in tokens}
    for start in range(0, len(outcomes), WAITING_AT_ONCE):
        some, commits = outcomes[start : start + WAITING_AT_ONCE], []
        for shard in range(shards):
            own = some[shard_of(some, shards) == shard]
            owners = own["header"]["owner"]
            known = token_of.keys() & owners.tolist()
            events = [Events(token_of[owner], outcomes=own[owners == owner].tobytes()) for owner in known]
            commits.append(Commit(events=events, expiries=expiries_of(own), mode=Mode.WAIT))
        draft.commit(commits)
