"""When shares are worked out again."""

import numpy as np

from optimizer.counts.replica import Replica
from optimizer.serving.fits import MAX_AGE_S, TIME_PART, Fits
from tests.support.cluster import impression, request
from tests.support.rig import Rig


def test_an_idle_experiment_is_not_read_for_a_batch(monkeypatch):
    rig = Rig(**{f"idle {number}": {"arms": ["a"]} for number in range(50)}, ads={"arms": ["a"]})
    store, read = rig.services.store, []
    original = store.read
    monkeypatch.setattr(store, "read", lambda bookmarks: read.extend(bookmarks) or original(bookmarks))
    rig.observe("a", 5, 1)
    rig.ask(5)
    assert read == [rig.services.catalog.experiments["ads"].token]


def test_a_click_moves_the_probabilities_by_the_next_refresh():
    rig = Rig(ads={"arms": ["a", "b"]})
    rig.observe("a", 2000, 40)
    rig.observe("b", 2000, 40)
    before = {decision["arm"]: decision["probability"] for decision in rig.ask(10)}
    rig.observe("a", 5, 5)
    rig.now += 2 * MAX_AGE_S
    after = {decision["arm"]: decision["probability"] for decision in rig.ask(10)}
    assert after["a"] > before["a"]


def test_renewal_stops_when_its_time_is_spent_and_resumes_with_the_oldest():
    rig = Rig(**{name: {"arms": ["a"]} for name in "xyz"})
    experiments = list(rig.services.catalog.experiments.values())

    def slow_clock():
        rig.now += 0.01
        return rig.now

    replica = Replica(rig.services.store)
    kept = Fits(replica, slow_clock, 0.005, np.random.default_rng(0))
    for experiment in experiments:
        kept.current(experiment)
    rig.send(impression(1, "a", name) for name in "xyz")
    rig.drain()
    replica.fetch(experiments)
    assert kept.renew(experiments) == experiments[1:]
    rig.now += 0.02 / TIME_PART
    assert kept.renew(experiments) == experiments[2:]
    assert [kept.current(experiment).policy.evidence.impressions.sum() for experiment in experiments] == [1, 1, 0]


def test_requests_wait_for_learning_only_where_it_could_change_their_answers(monkeypatch):
    def order(policy):
        rig, calls = Rig(ads={"arms": ["a", "b"], "policy": policy}), []
        rig.observe("a", 2000, 40)
        rig.ask()
        for name in ("commit", "answer"):
            original = getattr(rig.services.store, name)
            monkeypatch.setattr(rig.services.store, name, lambda *a, n=name, o=original: calls.append(n) or o(*a))
        rig.send([impression("new", "a"), request("next")])
        rig.drain()
        assert rig.report()["impressions"] == 2001
        return calls[:2]

    assert (order("auto"), order("ucb")) == (["answer", "commit"], ["commit", "answer"])
