"""One suite for the Lua on fakeredis, on real Redis and on a cluster."""

from contextlib import closing

import numpy as np
import pytest

from optimizer.adapters.redis.store import RedisStore
from optimizer.counts.commits import commit_of
from optimizer.counts.packing import shard_of
from optimizer.counts.replica import Replica
from optimizer.encoding import encode
from optimizer.errors import AdbanditError, OutOfStep
from optimizer.events.messages import Click, Impression
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.stream.ports import Partition, Records
from optimizer.stream.store import Commit, OffsetUpdate
from optimizer.worker.batch import Batch, Rules
from optimizer.worker.cursor import Cursor

ADS = Experiment("ads", Definition(("a",), window="1s", grace="1s"))
FIRST, SECOND = (Partition("events", "id", number) for number in range(2))
NOW = 1_767_225_600


@pytest.fixture(params=["embedded", "redis", "redis_cluster"])
def store(request, namespace, monkeypatch):
    # So that the table grows and shrinks at a test's sizes.
    monkeypatch.setattr("optimizer.adapters.redis.scripts.FEWEST_BUCKETS", 256)
    if request.param == "embedded":
        opened = RedisStore.in_process(namespace)
    else:
        opened = RedisStore.at(request.getfixturevalue(request.param).url, namespace)
    assert opened.draft().promote(replace=False)
    opened.register({FIRST: 0, SECOND: 0})
    with closing(opened):
        yield opened


def commit(store, events=(), updates=(), at=NOW):
    records = Records(FIRST, range(len(events)), np.full(len(events), at * 1000), list(map(encode, events)))
    shards = store.offsets().shards
    if not events:
        return store.commit([Commit(updates)] * shards)
    batch = Batch([records], [Cursor(FIRST, (0,))], Rules({"ads": ADS}, {}, store.remembers), at * 1000)
    parts = (
        batch.packed.only(lambda origins, shard=shard: shard_of(origins, shards) == shard) for shard in range(shards)
    )
    return store.commit([commit_of(part, batch.experiments, batch.names)._replace(updates=updates) for part in parts])


def shown(views):
    return [Impression("ads", str(view), "a") for view in views]


def impressions(replica):
    replica.fetch([ADS])
    return replica.counts(ADS).totals.impressions.sum()


def sweep_at(store, watermarks):
    commit(store, updates=[OffsetUpdate(partition, 0, 0, watermark) for partition, watermark in watermarks.items()])
    while store.sweep([FIRST, SECOND], 20_000):
        pass
    return store.health().remembered_ids


def test_nothing_is_written_unless_every_offset_is_as_expected(store):
    with pytest.raises(OutOfStep):
        commit(store, shown(range(9)), [OffsetUpdate(FIRST, 0, 5), OffsetUpdate(SECOND, 1, 5)])
    assert {max(offsets) for offsets in store.offsets().learned.values()} == {0}
    assert (impressions(Replica(store)), store.health().remembered_ids) == (0, 0)


def test_decisions_stay_until_answered_moves_again(store):
    store.answer([OffsetUpdate(FIRST, -1, 2)], {FIRST: [b"one", b"two"]})
    store.answer([OffsetUpdate(FIRST, 2, 2)], {})
    with pytest.raises(OutOfStep):
        store.answer([OffsetUpdate(FIRST, 2, 3), OffsetUpdate(SECOND, 1, 3)], {FIRST: [b"three"]})
    assert store.stored_decisions(FIRST) == [b"one", b"two"]
    store.answer([OffsetUpdate(FIRST, 2, 4)], {})
    assert (store.stored_decisions(FIRST), store.offsets().answered) == ([], {FIRST: 4})


def test_ids_are_found_as_the_table_grows_and_shrinks(store):
    for views in (range(700), range(700, 800), range(800, 10_000), range(10_000, 22_000 * store.offsets().shards)):
        commit(store, shown(views), at=NOW + (views[0] == 700) * 100)
    assert commit(store, shown(range(0, 22_000, 11))).outcomes["duplicate"] == 2000
    assert sweep_at(store, {FIRST: NOW + 50, SECOND: NOW + 50}) == 100
    outcomes = commit(store, [Click(str(view), "ads") for view in range(650, 850)]).outcomes
    assert (outcomes["click"], outcomes["waiting"]) == (100, 100)


def test_the_slowest_partition_holds_back_expiry(store):
    commit(store, shown([1]))
    steps = {FIRST: NOW + 999}, {SECOND: NOW - 5}, {SECOND: NOW + 20}
    assert [sweep_at(store, watermarks) for watermarks in steps] == [1, 1, 0]


def test_no_pass_starts_for_a_few_expired_ids_among_many(store):
    commit(store, shown(range(50)))
    assert sweep_at(store, {FIRST: NOW + 10, SECOND: NOW + 10}) == 0
    commit(store, shown(range(10)), at=NOW + 8)
    commit(store, shown(range(10, 25_000 * store.offsets().shards)), at=NOW + 9000)
    remembered = store.health().remembered_ids
    assert sweep_at(store, {FIRST: NOW + 12, SECOND: NOW + 12}) == remembered
    assert sweep_at(store, {FIRST: NOW + 20, SECOND: NOW + 20}) == remembered - 10


def test_readers_agree_through_compaction_by_another(store):
    compactor, other = Replica(store), Replica(store)
    for total in (20, 40, 60):
        commit(store, shown(range(total - 20, total)))
        stale = next(iter(other.bookmarks([ADS])[ADS.token]), bytes(20))
        compactor.compact([(shard, ADS) for shard in range(store.offsets().shards)])
        assert store.compact(0, ADS.token, stale, b"must not be stored") == stale
        assert impressions(compactor) == impressions(other) == impressions(Replica(store)) == total


def test_a_draft_is_invisible_until_promoted_and_yields_to_a_newer_one(store):
    reader = Replica(store)
    commit(store, shown([1]))
    older, draft = store.draft("rebuild"), store.draft("rebuild")
    draft.register({FIRST: 0})
    commit(draft, shown([1, 2, 3]), [OffsetUpdate(FIRST, 0, 3)])
    with pytest.raises(AdbanditError, match="Another rebuild"):
        older.promote(replace=True)
    older.tidy()
    assert not draft.promote(replace=False)
    assert impressions(reader) == 1
    draft.promote(replace=True)
    draft.tidy()
    assert (impressions(reader), set(store.offsets().learned[FIRST])) == (3, {3})
    store.erase()
    assert (impressions(reader), impressions(Replica(store))) == (3, 0)
