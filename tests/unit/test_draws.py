"""The draw that follows the id, slots, and what a decision says of its visitor."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from optimizer.encoding import encode
from optimizer.events.messages import Request
from optimizer.events.visitors import read_audience_field
from optimizer.policies import POLICIES
from optimizer.policies.draw import edges_of, pick_for, points_of
from tests.support.cluster import click, request
from tests.support.deciders import Process, show
from tests.support.rig import Rig

ARMS = [*"abcde"]
MANY = [f"ad {number}" for number in range(300)]


def drawn(shares, count):
    edges, pick = edges_of(shares).tolist(), pick_for(len(shares))
    return np.array([pick(edges, point) for point in points_of(map(str, range(count)), 7)])


@pytest.mark.parametrize("ads", [3, 16, 17, 100, 1000])
def test_ids_follow_the_shares_and_never_get_an_ad_without_one(ads):
    rng, count = np.random.default_rng(ads), 200_000
    shares = rng.uniform(0.2, 1, ads) * (np.arange(ads) % 3 != 1)
    shares /= shares.sum()
    seen, live = np.bincount(drawn(shares, count), minlength=ads), shares > 0
    assert not seen[~live].any()
    chi_square = ((seen - count * shares)[live] ** 2 / (count * shares[live])).sum()
    assert chi_square < live.sum() + 4 * np.sqrt(2 * live.sum())


@pytest.mark.parametrize(("ads", "most"), [(3, 0.006), (10, 0.02), (100, 0.04), (1000, 0.08)])
def test_a_small_move_of_the_shares_changes_few_answers(ads, most):
    before = np.full(ads, 1 / ads)
    after = 0.997 * before + 0.003 * (np.arange(ads) == 0)
    assert (drawn(before, 30_000) != drawn(after, 30_000)).mean() < most


@pytest.mark.parametrize("policy", sorted(set(POLICIES) - {"greedy"}))
def test_a_retry_gets_the_same_ad_and_probability(policy):
    process = Process(Rig(ads={"arms": ARMS, "policy": policy, "holdout": 0.3}))
    first = process.decide(range(200))
    assert [process.decide([id])[0] for id in range(200)] == first


@pytest.mark.parametrize("arms", [ARMS, MANY], ids=len)
def test_processes_agree_whatever_the_batch_and_the_order_of_the_list(arms):
    rig = Rig(ads={"arms": arms})
    rig.observe(arms[0], 50, 5)
    lists = [tuple(np.random.default_rng(id).choice(arms, 1 + id % 45).tolist()) for id in range(200)]
    together = Process(rig).decide(range(200), eligible=lists.__getitem__)
    other = Process(rig)
    for id, decision in enumerate(together):
        (alone,) = other.decide([id], eligible=lists[id][::-1])
        assert (alone.arm, alone.audience) == (decision.arm, decision.audience)
        assert alone.arm in lists[id]
        assert alone.probability == pytest.approx(decision.probability)


def test_short_lists_of_many_ads_have_true_probabilities():
    rig = Rig(ads={"arms": MANY, "min_share": 0.003})
    rig.observe("ad 7", 300, 9)
    rig.observe("ad 200", 300, 6)
    rig.operations.pause("ads", "ad 9")
    process = Process(rig)
    decisions = process.decide(range(20_000), eligible=("ad 200", "ad 7", "ad 9", "ad 7", "unknown", "ad 3"))
    served = Counter((decision.arm, decision.probability) for decision in decisions)
    assert sorted(arm for arm, _ in served) == ["ad 200", "ad 3", "ad 7"]
    for (_, probability), count in served.items():
        assert count / 20_000 == pytest.approx(probability, abs=0.012)
    assert process.arms([0, 1], eligible=lambda id: (("ad 9", "unknown"), ("ad 1",))[id]) == [None, "ad 1"]


def test_the_draw_is_independent_of_the_holdout_and_the_lot():
    decisions = Process(Rig(ads={"arms": ["a", "b"], "holdout": 0.5})).decide(range(40_000), user=str)
    cells = Counter((d.arm, d.group, read_audience_field(d.audience)[1] % 4) for d in decisions)
    assert len(cells) == 16
    assert max(abs(count - 2500) for count in cells.values()) < 200


@pytest.mark.parametrize("policy", ["auto", "thompson", "ucb"])
def test_slots_get_different_ads_and_ids(policy):
    rig = Rig(ads={"arms": ARMS, "policy": policy})
    decisions = Process(rig).decide(range(50), slots=lambda id: (3, None, 1, 7, 20)[id % 5])
    assert len({decision.id for decision in decisions}) == len(decisions) == 320
    page = [decision for decision in decisions if decision.request == "3"]
    assert [decision.slot for decision in page] == [1, 2, 3, 4, 5, 6, 7]
    assert sorted(decision.arm for decision in page[:5]) == ARMS
    assert [(decision.arm, decision.reason) for decision in page[5:]] == [(None, "no_eligible_arm")] * 2
    assert (decisions[3].id, decisions[3].slot, decisions[3].request) == ("1", None, None)
    assert {decision.audience for decision in decisions} == {None}


def test_a_slots_probability_is_true_given_the_slots_before():
    rig = Rig(ads={"arms": ["a", "b", "c"], "policy": "thompson"})
    for arm, clicks in zip("abc", (12, 10, 9), strict=True):
        rig.observe(arm, 100, clicks)
    decisions = Process(rig).decide(range(20_000), slots=2)
    pages = Counter(
        (a.arm, b.arm, a.probability * b.probability) for a, b in zip(decisions[::2], decisions[1::2], strict=True)
    )
    assert len(pages) == 6
    for (*_, probability), count in pages.items():
        assert count / 20_000 == pytest.approx(probability, abs=0.012)


def test_the_slots_of_the_longest_ids_can_be_sent_back():
    rig = Rig(ads={"arms": MANY[:20]})
    decisions = Process(rig).decide(["é" * 255 + "1", "é" * 255 + "2", "x" * 253], slots=20)
    assert max(len(decision.id) for decision in decisions) == 256
    show(rig, decisions)
    assert rig.report()["impressions"] == 60


def test_each_slot_of_a_request_over_kafka_is_answered_even_with_no_experiment():
    rig = Rig(ads={"arms": ARMS})
    rig.send([request("p", slots=2), request("q", "other", slots=2)])
    rig.drain()
    assert len(list(rig.records("decisions"))) == 4


@pytest.mark.parametrize(
    ("user", "context", "echoed"),
    [
        (None, {"device": "tv", "who": 3}, {"device": "tv", "who": 3}),
        ("u-9", {"device": "tv", "email": "x@example.com"}, {"device": "tv"}),
        ("u-9", {"device": "tv", "who": "u-9"}, {"device": "tv"}),
        ("90210444", {"device": "tv", "who": 90210444}, {"device": "tv"}),
        ("1", {"device": False, "who": 1}, {"device": False, "who": 1}),
        ("u-9", {"device": None}, None),
        ("u-9", None, None),
    ],
)
def test_a_decision_holds_the_declared_features_and_never_the_user(user, context, echoed):
    process = Process(Rig(ads={"arms": ARMS, "context": ["device", "who"], "sticky": "1m"}))
    for decision in process.decide(["view"], user=user, context=context, slots=2, eligible=("a", "b", "c")):
        assert decision.context == echoed
        assert len(user or "") < 2 or user.encode() not in encode(decision)


def test_each_visitor_gets_the_ad_that_suits_them():
    rig, rng = Rig(ads={"arms": ["a", "b"], "context": ["device"]}), np.random.default_rng(1)
    process, devices = Process(rig), {"a": "phone", "b": "tv"}
    for first in range(0, 2400, 400):
        decisions = process.decide(range(first, first + 400), context=lambda id: {"device": devices["ab"[id % 2]]})
        suited = [decision.context["device"] == devices[decision.arm] for decision in decisions]
        rig.send(click(d.id) for d, suits in zip(decisions, suited, strict=True) if rng.random() < 0.02 + 0.3 * suits)
        show(rig, decisions)
        rig.now += 1
    assert np.mean(suited) > 0.9
    assert process.decide(["no context"])[0].arm in devices


def test_an_experiment_that_this_release_cannot_read_is_refused():
    rig = Rig(ads={"arms": ARMS})
    newer = replace(rig.services.catalog.experiments["ads"], unsupported="an unknown key")
    decisions = Process(rig).decider.decide(newer, [Request("ads", "v", slots=2)])
    assert [(decision.arm, decision.reason) for decision in decisions] == [(None, "unsupported")] * 2


def test_nothing_is_kept_of_a_deleted_experiment():
    rig = Rig(ads={"arms": ARMS, "sticky": "1h"})
    process, experiment = Process(rig), rig.services.catalog.experiments["ads"]
    process.decide(range(3), user=str)
    assert experiment.token in repr([vars(part) for part in (process.decider, process.decider._known_views)])
    process.decider.forget([experiment.token])
    parts = process.decider, process.decider.fits, process.decider._known_views
    assert experiment.token not in repr([vars(part) for part in parts])
