"""One suite for the Lua on fakeredis and on real Redis."""

from contextlib import closing

import pytest

from optimizer.adapters.redis.store import RedisStore
from optimizer.counts.replica import Replica
from optimizer.counts.rows import pack_event
from optimizer.errors import AdbanditError, OutOfStep
from optimizer.events.messages import Click, Impression
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.stream.ports import Partition
from optimizer.stream.store import Lesson, Offsets, OffsetUpdate

ADS = Experiment("ads", Definition(("a",)))
FIRST, SECOND = (Partition("events", "id", number) for number in range(2))
NOW = 1_767_225_600


@pytest.fixture(params=["embedded", "redis"])
def store(request, namespace, monkeypatch):
    # So that the table grows and shrinks at a test's sizes.
    monkeypatch.setattr("optimizer.adapters.redis.scripts.FEWEST_BUCKETS", 256)
    if request.param == "embedded":
        opened = RedisStore.in_process(namespace)
    else:
        opened = RedisStore.at(request.getfixturevalue("redis").url, namespace)
    opened.register({FIRST: Offsets(0, 0), SECOND: Offsets(0, 0)})
    with closing(opened):
        yield opened


def lessons(*events, expiry=NOW):
    lesson = Lesson()
    lesson.events[None] += [pack_event(event, ADS, NOW * 1000, NOW * 1000, expiry) for event in events]
    return {ADS.token: lesson}


def shown(views):
    return [Impression("ads", str(view), "a") for view in views]


def impressions(replica):
    replica.fetch([ADS])
    return replica.counts(ADS).totals.impressions.sum()


def set_clocks(store, clocks):
    store.commit(
        [OffsetUpdate(partition, Offsets(0, 0), Offsets(0, 0), clock) for partition, clock in clocks.items()], {}
    )


@pytest.mark.parametrize("believed", [Offsets(1, 0), Offsets(0, 1)])
def test_nothing_is_written_unless_every_offset_is_as_expected(store, believed):
    with pytest.raises(OutOfStep):
        store.commit(
            [OffsetUpdate(FIRST, Offsets(0, 0), Offsets(5, 5)), OffsetUpdate(SECOND, believed, Offsets(5, 5))],
            lessons(*shown([1])),
        )
    assert store.progress().learned == {FIRST: 0, SECOND: 0}
    assert (impressions(Replica(store)), store.health().remembered_ids) == (0, 0)


def test_decisions_stay_until_answered_moves_again(store):
    store.commit([OffsetUpdate(FIRST, Offsets(0, 0), Offsets(2, 2), decisions=[b"one", b"two"])], {})
    store.commit([OffsetUpdate(FIRST, Offsets(2, 2), Offsets(4, 2))], {})
    assert store.stored_decisions(FIRST) == [b"one", b"two"]
    store.commit([OffsetUpdate(FIRST, Offsets(4, 2), Offsets(4, 4))], {})
    assert store.stored_decisions(FIRST) == []


def test_ids_are_found_as_the_table_grows_and_shrinks(store):
    for views in (range(700), range(700, 800), range(800, 10_000), range(10_000, 22_000)):
        store.commit([], lessons(*shown(views), expiry=NOW + (views[0] == 700) * 100))
    assert store.commit([], lessons(*shown(range(0, 22_000, 11)))).outcomes["duplicate"] == 2000
    set_clocks(store, {FIRST: NOW + 50, SECOND: NOW + 50})
    while store.sweep([FIRST, SECOND], 10, 20_000):
        pass
    assert store.health().remembered_ids == 100
    outcomes = store.commit([], lessons(*(Click(str(view), "ads") for view in range(650, 850)))).outcomes
    assert (outcomes["click"], outcomes["waiting"]) == (100, 100)


def test_the_slowest_partition_holds_back_expiry(store):
    store.commit([], lessons(*shown([1])))
    for clocks, remembered in [({FIRST: NOW + 999}, 1), ({SECOND: NOW - 5}, 1), ({SECOND: NOW + 20}, 0)]:
        set_clocks(store, clocks)
        store.sweep([FIRST, SECOND], 10, 20_000)
        assert store.health().remembered_ids == remembered


def test_readers_agree_through_compaction_by_another(store):
    compactor, other = Replica(store), Replica(store)
    for total in (10, 20, 30):
        store.commit([], lessons(*shown(range(total - 10, total))))
        stale = other.bookmarks([ADS])[ADS.token]
        compactor.compact([ADS])
        assert store.compact(ADS.token, stale, b"must not be stored") == stale
        assert impressions(compactor) == impressions(other) == impressions(Replica(store)) == total


def test_a_draft_is_invisible_until_promoted_and_yields_to_a_newer_one(store):
    reader = Replica(store)
    store.commit([], lessons(*shown([1])))
    older, draft = store.draft(), store.draft()
    draft.register({FIRST: Offsets(0, None)})
    draft.commit([OffsetUpdate(FIRST, Offsets(0, None), Offsets(3, None))], lessons(*shown([1, 2, 3])))
    with pytest.raises(AdbanditError, match="Another rebuild"):
        older.promote()
    older.tidy()
    assert impressions(reader) == 1
    draft.promote()
    draft.tidy()
    assert (impressions(reader), store.progress().learned, store.progress().answered[FIRST]) == (3, {FIRST: 3}, 0)
    store.erase()
    assert impressions(reader) == 0
