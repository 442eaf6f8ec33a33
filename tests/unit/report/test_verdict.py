from itertools import pairwise

import numpy as np
import pytest

from monitoring.report import wording
from monitoring.report.report import build_report
from optimizer.counts.counts import Counts
from tests.support.made_up_reports import START, Tally


def verdict(tally):
    report = tally.report()
    return report.best_arm, report.winner


def standings(tally):
    return [arm.standing for arm in tally.report().arms]


@pytest.mark.parametrize(
    ("shown", "rates", "worth", "paused", "expected"),
    [
        ([1000, 1000], [0.010, 0.013], 0, "", ("b", None)),
        ([1e5, 1e5], [0.010, 0.013], 0, "", ("b", "b")),
        ([1e9, 1e9], [0.01001, 0.01], 0, "", ("a", None)),
        ([1e9, 1e9], [0.0102, 0.01], 0, "", ("a", "a")),
        ([1e5, 1e5], [0.02, 0.002], [1, 30], "", ("b", "b")),
        ([1e5, 1e5], [0.02, 0.00004], [1, 900], "", ("b", None)),
        ([1e5, 1e5, 0], [0.01, 0.02, 0], 0, "", ("b", None)),
        ([1e5, 1e5, 1e5], [0.01, 0.02, 0.03], 0, "c", ("b", "b")),
        ([1e5, 1e5, 0], [0.01, 0.09, 0], 0, "b", ("a", None)),
        ([1e5, 1e5], [0.01, 0.02], 0, "b", ("a", None)),
    ],
)
def test_one_period(shown, rates, worth, paused, expected):
    tally = Tally("abc"[: len(shown)], {"paused": frozenset(paused)}, reward="value" if worth else "click")
    assert verdict(tally.show(shown, rates, worth)) == expected


def test_the_tide_fools_neither_the_verdict_nor_the_even_split():
    tally = Tally().run(25, [9000, 1000], [0.030, 0.039]).run(25, [1000, 9000], [0.010, 0.013])
    report, timeline = build_report(tally.experiment, tally.counts, START)
    assert report.arms[0].ctr > report.arms[1].ctr
    assert report.winner == "b"
    np.testing.assert_allclose(timeline.cumulative_even_split, np.repeat([345, 115], 25).cumsum(), 0.02)


def test_a_low_tide_with_only_the_leader_running_does_not_unseat_it():
    assert verdict(Tally().run(25, [5000, 5000], [0.0345, 0.03]).run(25, [10_000, 0], [0.0115, 0.01]))[0] == "a"


def test_ads_that_never_ran_together_are_not_ranked_and_have_no_gain():
    report = Tally().run(200, [900, 0], 0.01).run(200, [0, 900], 0.02).report()
    assert (report.best_arm, report.winner, report.even_split_reward) == (None, None, None)
    assert (report.no_winner, report.no_gain) == ("never_met", "never_met")
    assert "never ran side by side" in wording.earnings(report)


@pytest.mark.parametrize(
    ("by_day", "by_night", "lead", "expected"),
    [
        ([900, 0], [0, 900], 1, "never_met"),
        ([810, 90], [90, 810], 1, "undecided"),
        ([810, 90], [90, 810], 1.3, None),
        ([300, 0, 600], [0, 300, 600], 1, "undecided"),
    ],
)
def test_ads_that_take_turns_for_months_are_compared_within_each_turn(by_day, by_night, lead, expected):
    tally, strength = Tally("abc"[: len(by_day)], seed=0), np.array([1, lead, 1])[: len(by_day)]
    for _ in range(150):
        tally.run(2, by_day, 0.04 * strength).run(2, by_night, 0.01 * strength)
    report = tally.report()
    assert (report.no_winner, report.winner) == (expected, None if expected else "b")
    assert "out_of_race" not in standings(tally) or not expected


def test_ads_that_take_turns_within_a_moment_have_met():
    tally = Tally()
    for quarter_second, shown in enumerate(([9000, 0], [9000, 0], [0, 9000], [0, 9000])):
        tally.minute = quarter_second / 240
        tally.show(shown, [0.01, 0.02], lot=-1)
    tally.minute = 1
    assert verdict(tally) == ("b", "b")


def test_impressions_dated_ahead_do_not_blur_the_time_until_then():
    tally = Tally(seed=0).run(10, [500, 500], 0.02)
    tally.minute += 1380
    tally.show([500, 500], 0.02).minute -= 1380
    assert tally.run(100, [900, 100], 0.06).run(100, [100, 900], 0.02).report().winner is None


def test_a_single_user_puts_no_ad_ahead():
    assert Tally().show([500, 500], [0.1, 0.3], lot=1).report().no_winner == "only_outliers"


def test_an_ad_with_an_audience_of_its_own_is_not_ranked():
    tally = Tally("abc").show([9000, 9000, 0], [0.02, 0.01, 0], audience=4).show([0, 0, 9000], 0.2, audience=3)
    assert verdict(tally) == ("a", None)
    assert standings(tally) == ["ahead", "out_of_race", "unranked"]
    assert tally.report().even_split_reward == pytest.approx(tally.report().reward, 0.01)


def test_ads_are_compared_among_visitors_who_could_see_both():
    tally = Tally()
    for _ in tally.minutes(20):
        tally.show([600, 9400], [0.02, 0.01]).show([0, 10_000], 0.08, audience=1)
    report = tally.report()
    assert report.winner == "a"
    assert report.even_split_reward == pytest.approx(20 * (150 + 800), 0.01)
    assert "b does best for visitors who may see only b." in wording.visitors(report)


def test_identical_ads_in_unequal_slots_have_no_winner_and_no_gain():
    tally = Tally("abcde", seed=1)
    for _ in tally.minutes(20):
        for slot, rate in enumerate([0.10, 0.04, 0.02]):
            tally.show(np.roll([4000, 250, 250, 250, 250], slot), rate, slot=slot + 1)
    report = tally.report()
    assert report.winner is None
    assert report.even_split_reward == pytest.approx(report.reward, 0.03)


def test_neither_the_fallback_nor_sticky_repeats_are_in_the_contest():
    tally = Tally(fallback="house").show([5000, 5000, 5000], [0.04, 0.02, 0.5]).show([0, 50_000, 0], 0.2, repeat=1)
    assert standings(tally) == ["winner", "out_of_race", None]


def test_a_winner_that_wears_out_gives_way():
    tally = Tally().run(45, [3000, 3000], [0.03, 0.02])
    assert verdict(tally) == ("a", "a")
    assert verdict(tally.run(2, [3000, 3000], [0.01, 0.02])) == ("b", None)
    assert "order of the ads changed" in wording.race(tally.report())[0]
    assert {verdict(tally.run(10, [3000, 3000], [0.01, 0.02])) for _ in range(12)} == {("b", "b")}


def test_a_new_ad_reopens_the_contest():
    tally = Tally("abc").run(50, [3000, 3000, 0], [0.03, 0.02, 0])
    assert verdict(tally.run(1, [300, 300, 300], [0.03, 0.02, 0.02])) == ("a", None)
    assert verdict(tally.run(5, [3000, 3000, 3000], [0.03, 0.02, 0.02])) == ("a", "a")


@pytest.mark.parametrize("seed", range(3))
def test_a_winner_stays_while_the_loser_is_starved(seed):
    tally, winners = Tally(seed=seed).run(6, [500, 500], [0.05, 0.035]), []
    for _ in range(100):
        winners.append(tally.run(1, [980, 20], [0.05, 0.035]).report().winner)
    assert all(before in (None, after) for before, after in pairwise(winners))


def test_an_even_split_is_over_the_ads_running_at_each_time():
    tally, rates = Tally("abc", {"paused": frozenset("a")}), [0.03, 0.01, 0.02]
    report = tally.run(25, [9000, 1000, 0], rates).run(25, [0, 1000, 9000], rates).report()
    assert report.even_split_reward == pytest.approx(25 * 200 + 25 * 150, 0.02)
    assert (
        wording.verdict(report)
        == "c is the winner: the evidence that it is the best of the ads in rotation is conclusive."
    )
    assert wording.race(report) == ["a, no longer in rotation, did better than c."]


def test_a_burst_of_one_users_clicks_decides_nothing_even_long_after():
    tally = Tally(seed=3).run(4, [500, 500], 0.02).show([0, 80], 1.0, lot=5)
    assert "One user stands out, giving b about" in tally.report().notices[0]
    assert {tally.run(5, [10, 990], 0.02).report().winner for _ in range(30)} == {None}


def test_several_bots_on_one_ad_decide_nothing():
    tally = Tally(seed=0)
    for _ in tally.minutes(20):
        tally.show([10_000, 10_000], 0.02).show([0, 15], 1.0, lot=3).show([0, 15], 1.0, lot=4)
    assert tally.report().winner is None


@pytest.mark.parametrize("seed", range(3))
def test_one_user_id_for_most_visitors_leaves_the_verdict_sound(seed):
    for rates, winner in (([0.02, 0.02], None), ([0.02, 0.03], "b")):
        tally = Tally(seed=seed)
        for _ in tally.minutes(10):
            tally.show([2000, 2000], rates).show([18_000, 18_000], rates, lot=3)
        assert tally.report().winner == winner


def test_neither_a_bot_nor_a_crawler_takes_a_win_away():
    for shown, rate in (([0, 500], 1.0), ([60_000, 0], 0.0)):
        tally = Tally(seed=3).run(20, [1000, 1000], [0.03, 0.02]).run(2, shown, rate, lot=5)
        assert verdict(tally) == ("a", "a")
        assert [outlier.cause for outlier in tally.report().outliers] == ["user"]


def test_one_huge_order_decides_nothing_but_many_large_ones_do():
    tally = Tally(reward="value", seed=0).run(20, [1000, 1000], [0.02, 0.005], 1).show([0, 1], 1.0, 500, lot=9)
    report = tally.report()
    assert report.arms[1].value > report.arms[0].value
    assert (report.best_arm, [(o.arm, o.cause) for o in report.outliers]) == ("a", [("b", "order")])
    assert verdict(tally.run(200, [1000, 1000], [0.02, 0.0003], [1, 500])) == ("b", "b")


def test_nothing_is_ahead_on_value_until_something_is_earned():
    report = Tally(reward="value").show([1000, 1000], [0.02, 0.05]).report()
    assert (report.best_arm, wording.verdict(report)) == (None, "No ad has earned anything yet, so none is ahead.")
    assert "no click or conversion has brought any" in report.notices[0]


def test_conversions_can_be_the_reward():
    tally = (
        Tally(reward="conversion")
        .show([9000, 9000], [0.09, 0.02])
        .show([9000, 9000], [0.01, 0.03], earns="conversions")
    )
    report = tally.report()
    assert (report.winner, report.reward, report.conversions, report.clicks) == ("b", 360, 360, 990)


def test_before_a_winner_it_says_what_is_out_and_what_may_be_lost():
    report = Tally("abc").run(10, [900, 40, 10], [0.27, 0.225, 0]).report()
    assert report.winner is None
    assert 0 <= report.most_lost < 0.05
    assert wording.race(report)[1] == "Out of the race: c."


def test_shards_and_snapshots_give_the_same_verdict():
    shards = [Tally(seed=seed).run(150, [400, 100], [0.02, 0.03]).run(50, [20, 480], [0.06, 0.09]) for seed in (1, 2)]
    merged = Counts.of(shards[0].experiment)
    for shard in shards:
        merged.merge(Counts.from_snapshot(shard.counts.to_snapshot()))
    report, _ = build_report(shards[0].experiment, merged, START)
    assert report.winner == "b"
    assert report.even_split_reward == pytest.approx(1000 * (150 * 0.025 + 50 * 0.075), 0.05)
