"""From counts to evidence: which events are the reward, how many have arrived, and what is an outlier."""

import numpy as np
import pytest

from optimizer.counts.counts import Counts
from optimizer.counts.dispersion import dispersion
from optimizer.counts.evidence import evidence_of
from optimizer.counts.facts import MICROS, Facts
from optimizer.counts.outliers import tamed
from optimizer.counts.timeline import timeline_of
from optimizer.events.visitors import LOTS
from optimizer.policies.auto import Auto
from tests.support.evidence import MINUTE, shares_of, totals

HOUR = 60 * MINUTE
YEAR = 365 * 24 * HOUR


def counts_of(arms):
    counts = Counts()
    counts.arrange(range(arms))
    return counts


def earn(counts, arm, at, value, **columns):
    value = np.broadcast_to(value, len(arm))
    counts.add(Facts.of(arm, at, micros=value * MICROS, squares=value**2, **columns))


def serve(counts, rates, minutes=range(100), views=200, value=1.0):
    """Each ad gets `views` a minute, from visitors who come once."""
    rng, arm = np.random.default_rng(minutes.start), np.repeat(np.arange(len(rates)), views)
    for minute in minutes:
        clicked, lot = rng.random(len(arm)) < np.take(rates, arm), rng.integers(LOTS, size=len(arm))
        earn(counts, arm, minute * MINUTE, value * clicked, lot=lot, impressions=1, clicks=clicked, delay=0)
    return counts


def shop(click_value):
    """Clicks come at once, and purchases worth as much as 10 clicks of 1 come 8 minutes later on average."""
    rng, counts = np.random.default_rng(0), counts_of(1)
    at = np.repeat(np.arange(50) * MINUTE, 2000)
    delay, arm = rng.exponential(8 * MINUTE, len(at)), np.zeros(len(at), int)
    earn(counts, arm, at, click_value, impressions=1, clicks=1, delay=0)
    came = at + delay < 50 * MINUTE
    earn(counts, arm[came], at[came], 10.0, conversions=1, delay=delay[came])
    return counts


def test_each_reward_has_its_own_events_and_delay_though_long_delays_are_seen_less_often():
    counts, purchases = shop(0.0), 1 - np.exp(-np.arange(50, 0, -1) / 8)
    bought = counts.totals.conversions[0]
    for reward, hits, earned, arrived in [
        ("click", 100_000, 100_000, 1),
        ("conversion", bought, bought, purchases),
        ("value", bought, 10 * bought, purchases),
    ]:
        evidence = evidence_of(counts, reward, 50 * MINUTE)
        assert (evidence.hits[0], evidence.reward[0], timeline_of(evidence).reward.sum()) == (hits, earned, earned)
        np.testing.assert_allclose(timeline_of(evidence).arrived, arrived, atol=0.02)


def test_value_arrives_as_its_clicks_and_its_purchases_do():
    arrived = timeline_of(evidence_of(shop(10.0), "value", 50 * MINUTE)).arrived
    np.testing.assert_allclose(arrived, 1 - np.exp(-np.arange(50, 0, -1) / 8) / 2, atol=0.02)


@pytest.mark.parametrize("now", [-YEAR, 7 * YEAR])
def test_a_clock_far_from_the_traffic_changes_next_to_nothing(now):
    wrong, right = (timeline_of(evidence_of(shop(0.0), "conversion", at)).arrived for at in (now, 50 * MINUTE))
    np.testing.assert_allclose(wrong, right, atol=0.12)


@pytest.mark.parametrize("strays", [10, 1000, 20_000])
def test_impressions_dated_tomorrow_do_not_hide_a_worn_leader(strays):
    def shares(strays):
        counts = serve(counts_of(2), [0.04, 0.025], range(150))
        counts.add(Facts.of(np.arange(strays) % 2, 23 * HOUR + np.arange(strays) * 50, impressions=1))
        serve(serve(counts, [0.04, 0.025], range(150, 400)), [0.015, 0.025], range(400, 440))
        evidence = evidence_of(counts, "click", 440 * MINUTE)
        assert timeline_of(evidence).sizes.sum() == 440 * 400
        return shares_of(Auto, evidence)

    assert shares(strays)[1] > 0.9
    assert shares(0)[1] > 0.9


def test_traffic_from_a_clock_that_is_always_ahead_is_all_used():
    evidence = evidence_of(serve(counts_of(2), [0.02, 0.01]), "click", 80 * MINUTE)
    assert timeline_of(evidence).sizes.sum() == 100 * 400


@pytest.mark.parametrize("value", [500.0, 1e9])
@pytest.mark.parametrize("minute", [0, 99])
def test_one_huge_order_does_not_decide_the_shares(value, minute):
    counts = serve(counts_of(2), [0.02, 0.005])
    earn(counts, [1], minute * MINUTE, value, lot=3, clicks=1, delay=0)
    evidence = evidence_of(counts, "value", 100 * MINUTE)
    assert evidence.means[1] > evidence.means[0]
    assert tamed(evidence).excess == pytest.approx([0, value], abs=40)
    assert shares_of(Auto, evidence)[0] > 0.9


def test_large_orders_count_in_full_once_they_recur():
    counts = serve(counts_of(2), [0.02, 0.005])
    earn(counts, [1] * 4, np.array([10, 35, 60, 85]) * MINUTE, 500.0, lot=[3, 9, 20, 21], clicks=1, delay=0)
    evidence = evidence_of(counts, "value", 100 * MINUTE)
    assert not tamed(evidence).excess.any()
    assert shares_of(Auto, evidence)[1] > 0.9


@pytest.mark.parametrize("minutes", [[99], range(100)], ids=["in a burst", "all day"])
@pytest.mark.parametrize(("arm", "views", "clicks"), [(1, 1000, 1000), (0, 200_000, 0)], ids=["clicks", "only looks"])
def test_one_user_does_not_decide_the_shares(minutes, arm, views, clicks):
    counts, rows = serve(counts_of(2), [0.02, 0.01]), len(minutes)
    at = np.array(minutes) * MINUTE
    counts.add(Facts.of([arm] * rows, at, lot=7, impressions=views // rows, clicks=clicks // rows, delay=0))
    evidence = evidence_of(counts, "click", 100 * MINUTE)
    assert evidence.means[1] > 2 * evidence.means[0]
    assert shares_of(Auto, evidence)[0] > 0.9


def test_independent_visitors_are_left_alone_and_repeat_users_count_for_less():
    once = tamed(evidence_of(serve(counts_of(5), [0.02] * 5), "click", 100 * MINUTE))
    assert not once.excess.any()
    assert once.dispersion.max() < 1.2
    rng, counts = np.random.default_rng(0), counts_of(1)
    clicks = rng.poisson(rng.exponential(5, 2000))
    counts.add(Facts.of([0] * 2000, lot=rng.integers(LOTS, size=2000), impressions=250, clicks=clicks))
    assert tamed(evidence_of(counts, "click", 0)).dispersion == pytest.approx(clicks.var() / clicks.mean(), rel=0.4)


def test_an_arm_without_clicks_may_yet_be_worth_much():
    known, unknown = dispersion(totals([10_000, 500], [200, 0], value=[2, 50]))
    assert known == pytest.approx(2, rel=0.05)
    assert unknown > 20 * known


@pytest.mark.filterwarnings("error")
def test_refunds_beyond_the_sales_and_counts_taken_back_leave_shares_that_are_probabilities():
    counts = serve(counts_of(3), [0.02, 0.02, 0.02])
    earn(counts, [0], 50 * MINUTE, -5000.0, lot=4, delay=HOUR)
    counts.add(Facts.of([1, 2], [0, 99 * MINUTE], impressions=-9000, clicks=-200, delay=0))
    for reward in ("click", "conversion", "value"):
        shares = shares_of(Auto, evidence_of(counts, reward, 100 * MINUTE))
        assert shares.min() >= 0
        assert shares.sum() == pytest.approx(1)
