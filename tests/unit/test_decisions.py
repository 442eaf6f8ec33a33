"""What is served, and with what probability."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from optimizer.counts.pending import LAPSE_MS
from optimizer.policies import POLICIES
from optimizer.serving.shares import with_floor
from tests.support.rig import Rig

ARMS = ["a", "b", "c"]


def probabilities(decisions):
    return {decision["arm"]: decision["probability"] for decision in decisions}


def test_thompson_logs_the_chance_of_being_best():
    rig = Rig(ads={"arms": ["a", "b"], "policy": "thompson"})
    rig.observe("a", 1, 1)
    rig.observe("b", 1, 0)
    decisions = rig.ask(6000)
    assert probabilities(decisions) == pytest.approx({"a": 5 / 6, "b": 1 / 6}, abs=1e-3)
    assert Counter(decision["arm"] for decision in decisions)["a"] == pytest.approx(5000, abs=100)


@pytest.mark.parametrize("policy", ["ucb", "ucb1", "epsilon-greedy"])
@pytest.mark.parametrize("batches", [[3], [1, 1, 1], [2, 1]])
def test_requests_before_any_feedback_go_to_different_ads_even_across_workers(policy, batches):
    rig, served = Rig(ads={"arms": ARMS, "policy": policy}), []
    for size in batches:
        served += [decision["arm"] for decision in rig.ask(size)]
        rig.restart()
    assert sorted(served) == ARMS


def test_ucb_spreads_a_batch_whose_requests_all_differ():
    rig = Rig(ads={"arms": ARMS, "policy": "ucb"})
    decisions = rig.ask(30, fields=lambda number: {"eligible": [*ARMS, f"unknown {number}"]})
    assert Counter(decision["arm"] for decision in decisions) == dict.fromkeys(ARMS, 10)


def test_a_decision_without_an_impression_lapses():
    rig = Rig(ads={"arms": ARMS, "policy": "ucb"})
    assert rig.ask()[0]["arm"] == "a"
    rig.now += 2 * LAPSE_MS / 1000
    assert [rig.ask()[0]["arm"] for _ in ARMS] == ARMS


@pytest.mark.parametrize("policy", sorted(set(POLICIES) - {"greedy"}))
def test_a_leader_that_is_not_eligible_leaves_the_rest_summing_to_one(policy):
    rig = Rig(ads={"arms": ARMS, "policy": policy})
    for arm, clicks in zip(ARMS, [10, 11, 400], strict=True):
        rig.observe(arm, 500, clicks)
    served = probabilities(rig.ask(2000, fields=lambda _: {"eligible": ["a", "b"]}))
    assert served.keys() == {"a", "b"}
    assert sum(served.values()) == pytest.approx(1)


@pytest.mark.parametrize("policy", ["auto", "thompson", "ucb"])
def test_served_shares_match_logged_probabilities_with_every_rule_in_play(policy):
    rig = Rig(ads={"arms": [*"abcde"], "policy": policy, "min_share": 0.05, "holdout": 0.2})
    for arm, clicks in zip("abcde", [30, 26, 22, 2, 90], strict=True):
        rig.observe(arm, 200, clicks)
    rig.operations.pause("ads", "e")
    lists = [None, ["a", "d", "e"], ["b", "c", "d"]]
    served = defaultdict(Counter)
    for _ in range(5):
        decisions = rig.ask(20_000, fields=lambda number: {"eligible": lists[number % 3]})
        for number, decision in enumerate(decisions):
            served[number % 3, decision["group"]][decision["arm"], decision["probability"]] += 1
    for (which, group), counts in served.items():
        allowed, total = set(lists[which] or "abcd") - {"e"}, counts.total()
        assert {arm for arm, _ in counts} == allowed
        assert min(probability for _, probability in counts) >= 0.05 - 1e-12
        assert group == "bandit" or {probability for _, probability in counts} == {1 / len(allowed)}
        for arm in allowed:
            # If the probabilities are true, each arm's weights add up to the number of decisions.
            weights = np.repeat(*zip(*((1 / p, n) for (a, p), n in counts.items() if a == arm), strict=True))
            assert abs(weights.sum() - total) < 4 * np.sqrt((weights * (weights - 1)).sum())
    held_out = sum(counts.total() for (_, group), counts in served.items() if group == "holdout")
    assert held_out == pytest.approx(20_000, abs=500)


def test_the_holdout_is_stable_for_a_user():
    rig = Rig(ads={"arms": ARMS, "holdout": 0.5})
    first, second = ([d["group"] for d in rig.ask(200, fields=lambda number: {"user": f"u{number}"})] for _ in "12")
    assert first == second
    assert 70 < first.count("holdout") < 130


def test_no_ad_comes_with_a_reason():
    rig = Rig(ads={"arms": ARMS})
    assert rig.ask(experiment="other") == [
        {"experiment": "other", "id": "asked-0", "arm": None, "reason": "unknown_experiment"}
    ]
    for eligible in ([], ["z"]):
        assert rig.ask(fields=lambda _, eligible=eligible: {"eligible": eligible})[0]["reason"] == "no_eligible_arm"
    rig.operations.archive("ads")
    assert rig.ask()[0]["reason"] == "archived"
    rig.operations.resume("ads")
    assert rig.ask()[0]["arm"] in ARMS


def test_a_decision_sent_back_is_an_impression():
    rig = Rig(ads={"arms": ["only"], "min_share": 0.3})
    rig.send(decision | {"type": "impression"} for decision in rig.ask(5))
    rig.drain()
    assert rig.report()["impressions"] == 5


@pytest.mark.parametrize("policy", ["auto", "thompson"])
def test_a_rarely_clicked_ad_that_is_worth_more_gets_the_traffic_in_any_unit(policy):
    shares = []
    for unit in (1, 100):
        rig = Rig(ads={"arms": ["cheap", "dear"], "policy": policy, "reward": "value"})
        rig.observe("cheap", 1000, 100, value=0.25 * unit)
        rig.observe("dear", 1000, 30, value=1.5 * unit)
        report = rig.report()
        assert (report["reward"], report["best_arm"]) == (70 * unit, "dear")
        shares.append(probabilities(rig.ask(50))["dear"])
    assert shares[0] == pytest.approx(shares[1], rel=1e-6)
    assert shares[0] > 0.8


@pytest.mark.parametrize(
    ("shares", "eligible", "floor", "expected"),
    [
        ([0.5, 0.3, 0.2], [1, 1, 1], 0.1, [0.5, 0.3, 0.2]),
        ([1, 0, 0], [1, 1, 0], 0.1, [0.9, 0.1, 0]),
        ([0.5, 0.5, 0], [1, 1, 1], 1 / 3, [1 / 3] * 3),
        ([0.5, 0.5], [1, 1], 0.5, [0.5, 0.5]),
    ],
)
def test_the_floor_raises_only_what_is_below_it(shares, eligible, floor, expected):
    assert with_floor(np.array(shares, float), np.array(eligible, bool), floor) == pytest.approx(expected)
