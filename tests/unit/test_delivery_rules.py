"""Creatives, the fallback, flights, budgets, caps and sticky users, over several processes and a real Redis."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from benchmarks.capped import ever_has_a_winner
from optimizer.adapters.redis.connection import Connection
from optimizer.adapters.redis.delivery import RedisDeliveryStore
from optimizer.adapters.redis.store import RedisStore
from optimizer.errors import Unavailable
from optimizer.serving.schedule import why_not_served
from tests.support.deciders import Process, show
from tests.support.rig import START, Rig

ARMS = ["a", "b", "c"]
CAP = {"views": 2, "per": "1h"}


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


@pytest.fixture
def connection(redis):
    opened = Connection(redis.url)
    yield opened
    opened.close()


@pytest.fixture
def rig_of(connection, namespace):
    def make(**table):
        rig = Rig(ads={"arms": ARMS, **table})
        rig.services.delivery = RedisDeliveryStore(connection, namespace)
        return rig

    return make


def test_the_fallback_is_served_with_its_creative_and_counted_outside_the_contest():
    rig = Rig(ads={"arms": ARMS, "fallback": "house", "ads": {"house": {"data": {"n": 1}}, "a": {"data": {"n": 2}}}})
    process = Process(rig)
    first, second = decisions = process.decide(["v"], eligible=("a", "house"), slots=2)
    assert (first.arm, first.data, first.probability) == ("a", {"n": 2}, 1)
    assert (second.arm, second.data, second.probability, second.reason) == ("house", {"n": 1}, None, "fallback")
    assert set(process.arms(range(100))) == set(ARMS)
    show(rig, decisions)
    assert {arm["arm"]: arm["impressions"] for arm in rig.report()["arms"]} == {"a": 1, "b": 0, "c": 0, "house": 1}


def test_an_ad_runs_from_its_start_to_its_end_and_is_no_audience_of_its_own():
    rig = Rig(ads={"arms": ARMS, "ads": {"a": {"starts": at(10), "ends": at(20)}}})
    process, experiment = Process(rig), rig.services.catalog.experiments["ads"]
    for seconds, reason in ((9.999, "not_started"), (10, None), (19.999, None), (20, "ended")):
        rig.now = START + seconds
        served = {(d.arm, round(d.probability, 3), d.audience) for d in process.decide(range(60))}
        assert served == ({(arm, 0.5, None) for arm in "bc"} if reason else {(arm, 0.333, None) for arm in ARMS})
        assert why_not_served(experiment, "a", 0, rig.now_ms) == reason
    assert process.store.trips == 0


def test_a_budget_runs_out_within_a_batch_and_for_every_process(rig_of):
    rig = rig_of(ads={"a": {"budget": 100}, "b": {"budget": 0}})
    one, other = Process(rig), Process(rig)
    decisions = one.decide(range(100)) + other.decide(range(100, 2000))
    assert Counter(decision.arm for decision in decisions) == {"a": 100, "c": 1900}
    assert (decisions[0].probability, decisions[-1].probability) == pytest.approx((0.5, 1))
    rig.now += 0.3
    assert set(one.arms(range(2000, 2100))) == set(Process(rig).arms(range(100))) == {"c"}
    show(rig, decisions)
    assert why_not_served(rig.services.catalog.experiments["ads"], "a", 100, rig.now_ms) == "budget_spent"
    assert rig.report()["arms"][0]["probability"] == 0


def test_a_budget_is_spread_over_its_flight(rig_of):
    rig = rig_of(policy="random", ads={"a": {"budget": 200, "starts": at(0), "ends": at(100)}})
    processes, spent = [Process(rig), Process(rig)], [0]
    for second in range(101):
        rig.now = START + second
        decisions = [d for d in processes[second % 2].decide(range(30 * second, 30 * second + 30)) if d.arm == "a"]
        show(rig, decisions)
        spent.append(spent[-1] + len(decisions))
    assert spent[-1] == 200
    assert np.abs(np.array(spent[1:]) - 2 * np.arange(101)).max() <= 6


@pytest.mark.parametrize("worker_runs", [True, False])
def test_decisions_that_were_never_shown_are_given_back_only_while_the_counts_are_current(rig_of, worker_runs):
    rig = rig_of(ads={"a": {"budget": 50}})
    process = Process(rig)
    decided = process.decide(range(80), eligible=("a",))
    show(rig, decided[:30])
    if not worker_runs:
        rig.send([b"any record that no worker has read"])
    later = []
    for step in range(1, 15):
        rig.now += 5
        later += process.arms(range(100 * step, 100 * step + 30), eligible=("a",))
        if "a" in later:
            break
    assert later.count("a") == (20 if worker_runs else 0)


def test_a_budgeted_ad_stops_while_redis_is_away_and_is_not_spent_again_when_it_comes_back_empty(
    rig_of, connection, namespace
):
    rig = rig_of(ads={"a": {"budget": 50}})
    process = Process(rig)
    assert process.arms(range(30), eligible=("a",)).count("a") == 30
    process.store.error = Unavailable("away")
    rig.now += 1
    assert set(process.arms(range(100))) == {"b", "c"}
    connection.delete(f"{namespace}:delivery:*")
    process.store.error = None
    rig.now += 1
    assert process.arms(range(30, 99), eligible=("a",)).count("a") == 20


@pytest.mark.parametrize("policy", ["auto", "ucb"])
@pytest.mark.parametrize("slots", [None, 2])
def test_nobody_passes_a_cap_whichever_process_they_meet(rig_of, policy, slots):
    rig, rng = rig_of(frequency_cap=CAP, policy=policy), np.random.default_rng(0)
    processes, seen = [Process(rig) for _ in range(3)], Counter()
    users = [f"user {number}" for number in rng.integers(20, size=600)]
    for first in range(0, 600, 15):
        decisions = processes[rng.integers(3)].decide(range(first, first + 15), user=users.__getitem__, slots=slots)
        seen.update((users[int(d.request or d.id)], d.arm) for d in decisions if d.arm)
    assert seen == {(user, arm): 2 for user in set(users) for arm in ARMS}


def test_a_cap_narrows_the_audience_and_slides_with_time(rig_of):
    rig = rig_of(frequency_cap=CAP, policy="random")
    process = Process(rig)
    for view in range(2):
        assert process.arms([view], user="u", eligible=("a",)) == ["a"]
        rig.now += 1000
    (capped,) = Process(rig).decide([2], user="u")
    (targeted,) = process.decide([3], user="u", eligible=("b", "c"))
    assert (capped.probability, capped.audience) == (0.5, targeted.audience)
    assert process.arms([4], eligible=("a",)) == ["a"]
    rig.now = START + 3600.001
    assert Process(rig).arms([5, 6], user="u", eligible=("a",)) == ["a", None]


def test_a_batch_takes_one_round_trip_and_leaves_state_that_expires_and_names_nobody(rig_of, connection, namespace):
    process = Process(rig_of(frequency_cap=CAP, sticky="2h"))
    for batch in range(3):
        process.decide(range(100 * batch, 100 * batch + 100), user=lambda id: f"alice-{id % 30}")
    assert process.store.trips == 3
    with connection.client() as client:
        keys = client.keys(f"{namespace}:*")
        assert len(keys) == 30
        assert all(7_100_000 < client.pttl(key) <= 7_200_000 and b"alice" not in key + client.get(key) for key in keys)


def test_a_retry_gets_its_ad_from_any_process_and_uses_up_no_more_of_the_cap(rig_of):
    rig = rig_of(frequency_cap={"views": 1, "per": "1h"}, sticky="1m")
    first = Process(rig).decide(["v"], user="u", slots=2)
    rig.observe(next(arm for arm in ARMS if arm not in (first[0].arm, first[1].arm)), 200, 150)
    for _ in range(2):
        assert Process(rig).decide(["v"], user="u", slots=2) == first
    assert [arm is None for arm in Process(rig).arms(["w"], user="u", slots=2)] == [False, True]


def test_a_sticky_user_keeps_each_slots_ad_until_the_time_is_up_or_the_ad_is_paused(rig_of):
    rig = rig_of(sticky="30m", policy="random")
    first, other = Process(rig).decide(range(0, 50), user=str, slots=2), Process(rig)
    assert not any(decision.sticky for decision in first)
    rig.now += 1799
    again = other.decide(range(50, 100), user=lambda id: str(id - 50), slots=2)
    assert [(d.arm, d.sticky, d.probability) for d in again] == [(d.arm, True, 1) for d in first]
    assert other.store.trips == 1
    rig.operations.pause("ads", "a")
    paused = other.decide(range(100, 150), user=lambda id: str(id - 100))
    assert [decision.sticky for decision in paused] == [decision.arm != "a" for decision in first[::2]]
    rig.now += 2
    later = other.decide(range(150, 200), user=lambda id: str(id - 150))
    assert [decision.sticky for decision in later] == [decision.arm == "a" for decision in first[::2]]


def test_a_sticky_ad_gives_way_at_its_cap(rig_of):
    decisions = Process(rig_of(sticky="1h", frequency_cap=CAP)).decide(range(7), user="u")
    assert [decision.sticky for decision in decisions] == [False, True] * 3 + [False]
    assert Counter(decision.arm for decision in decisions) == {"a": 2, "b": 2, "c": 2, None: 1}


def test_with_redis_away_decisions_go_on_and_are_stored_later(rig_of):
    rig = rig_of(frequency_cap=CAP)
    process = Process(rig)
    process.store.error = Unavailable("away")
    decisions = [process.decide([view], user="u", eligible=("a",))[0] for view in range(3)]
    assert [(decision.arm, decision.stale) for decision in decisions] == [("a", True), ("a", True), (None, True)]
    process.store.error = None
    rig.now += 1
    assert not process.decide([3], user="u")[0].stale
    assert Process(rig).arms([4], user="u", eligible=("a",)) == [None]


@pytest.mark.parametrize("sends_audience", [True, False])
def test_a_cap_crowns_one_of_equal_ads_only_if_the_audience_is_lost(own_redis, sends_audience):
    connection, winners = Connection(own_redis.url), []
    for seed in (1, 3, 5):
        own_redis.client().flushall()
        winners.append(ever_has_a_winner(seed, RedisStore.on(connection, "rig"), sends_audience))
    connection.close()
    assert any(winners) is not sends_audience


def test_caps_and_budgets_hold_on_a_cluster(redis_cluster, namespace):
    rig = Rig(ads={"arms": ARMS, "frequency_cap": CAP, "ads": {"a": {"budget": 30}}})
    connection = Connection(redis_cluster.url)
    rig.services.delivery = RedisDeliveryStore(connection, namespace)
    arms = [
        arm for n in range(4) for arm in Process(rig).arms(range(200 * n, 200 * n + 200), user=lambda id: str(id % 50))
    ]
    connection.close()
    assert Counter(arms) == {"a": 30, "b": 100, "c": 100, None: 570}
