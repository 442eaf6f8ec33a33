"""How events become the report."""

import numpy as np
import pytest

from tests.support.cluster import click, impression
from tests.support.oracle import HOUR, MINUTE
from tests.support.rig import Rig


def counts(report):
    return {arm["arm"]: (arm["impressions"], arm["clicks"]) for arm in report["arms"]}


@pytest.mark.parametrize(("delay", "counted"), [(0, 1), (HOUR, 1), (HOUR + 1, 0), (-MINUTE, 1), (-3 * HOUR, 1)])
@pytest.mark.parametrize("order", [1, -1])
def test_the_window_is_judged_by_ts_in_either_order(delay, counted, order):
    rig = Rig(ads={"arms": ["a"]})
    rig.send([impression(1, "a", ts=rig.now_ms), click(1, ts=rig.now_ms + delay)][::order])
    rig.drain()
    report = rig.report()
    assert (report["clicks"], report["events"]["late"], report["events"]["waiting"]) == (counted, 1 - counted, 0)


def test_the_first_of_two_copies_that_disagree_stands():
    rig = Rig(ads={"arms": ["a", "b"], "reward": "value"})
    rig.send([impression(1, "a"), impression(1, "b"), click(1, value=0.1), click(1, value=5)])
    rig.drain()
    report = rig.report()
    assert counts(report) == {"a": (1, 1), "b": (0, 0)}
    assert (report["reward"], report["events"]["duplicate"]) == (0.1, 2)


def test_experiments_may_share_ids():
    rig = Rig(ads={"arms": ["a"]}, other={"arms": ["a"]})
    rig.send([impression(1, "a"), impression(1, "a", "other"), click(1, "other")])
    rig.drain()
    assert (counts(rig.report()), counts(rig.report("other"))) == ({"a": (1, 0)}, {"a": (1, 1)})


def test_values_add_up_exactly():
    rig = Rig(ads={"arms": ["a", "b"], "reward": "value"})
    rig.observe("a", 1000, 1000, value=0.1)
    rig.observe("b", 10_000, 10_000, value=1e9)
    assert [arm["reward"] for arm in rig.report()["arms"]] == [100, 1e13]


def test_a_retired_arm_keeps_its_counts_and_its_late_click():
    rig = Rig(ads={"arms": ["a", "b", "c"]})
    rig.observe("b", 20, 2)
    rig.observe("c", 30, 3)
    rig.send([impression("slow", "a")])
    rig.drain()
    rig.apply(ads={"arms": ["c", "d", "b"]})
    rig.send([click("slow")])
    assert {decision["arm"] for decision in rig.ask(500)} == {"b", "c", "d"}
    report = rig.report()
    assert counts(report) == {"a": (1, 1), "b": (20, 2), "c": (30, 3), "d": (0, 0)}
    assert (report["arms"][-1]["status"], report["arms"][-1]["probability"]) == ("retired", 0)


def test_the_best_arm_is_an_active_one():
    rig = Rig(ads={"arms": ["a", "b", "c"]})
    assert rig.report()["best_arm"] is None
    for arm, clicks in zip("abc", [90, 50, 10], strict=True):
        rig.observe(arm, 200, clicks)
    rig.operations.pause("ads", "a")
    assert rig.report()["best_arm"] == "b"


def test_a_files_records_count_once_however_much_later():
    rig = Rig(ads={"arms": ["a"]})
    totals = {"type": "totals", "experiment": "ads", "arm": "a", "impressions": 10**11, "clicks": 7}
    file = [totals, impression(1, "a"), click(1), impression(2, "a"), click(2)]
    numbered = [message | {"source": "file", "seq": seq} for seq, message in enumerate(file)]
    # The first run is interrupted between an impression and its click.
    for sent in (numbered[:-1], numbered, numbered):
        rig.send(sent)
        rig.drain()
        rig.now += 86_400 * 90
        rig.drain()
        assert rig.services.store.health().remembered_ids == 0
    assert counts(rig.report()) == {"a": (10**11 + 2, 9)}


def test_lift_leaves_out_impressions_with_no_group():
    rig = Rig(ads={"arms": ["a"], "holdout": 1 / 3})
    rig.observe("a", 2000, 300, group="bandit")
    assert rig.report()["lift"] is None
    rig.observe("a", 1000, 100, group="holdout")
    rig.observe("a", 1000, 900)
    lift = rig.report()["lift"]
    assert (lift["bandit_impressions"], lift["holdout_impressions"]) == (2000, 1000)
    assert lift["estimate"] == pytest.approx(0.5)
    # An interval that may be looked at any time is wider than the one for a single look, but not by much.
    error = 1.96 * np.sqrt(1 / 300 - 1 / 2000 + 1 / 100 - 1 / 1000)
    assert error < np.log(1.5 / (1 + lift["low"])) == pytest.approx(np.log((1 + lift["high"]) / 1.5), abs=1e-3)
    assert 1 + lift["high"] < 1.5 * np.exp(2 * error)


def test_a_holdout_that_began_late_is_not_compared_with_better_times():
    rig = Rig(ads={"arms": ["a"]})
    rig.observe("a", 3000, 1500, group="bandit")
    rig.now += 3600
    rig.observe("a", 1000, 100, group="bandit")
    rig.observe("a", 1000, 100, group="holdout")
    assert rig.report()["lift"]["estimate"] == pytest.approx(0)
