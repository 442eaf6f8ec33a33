"""Each ingredient of `auto`, on noise-free traffic where the right answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from optimizer.counts.history import Clicked, History, Shown
from optimizer.policies.auto.drops import suspect_drops
from optimizer.policies.auto.fit import beliefs_of, find_changes
from optimizer.policies.auto.policy import Auto
from optimizer.policies.auto.pool import pool_of
from optimizer.policies.auto.tally import tally_of
from optimizer.policies.auto.tide import plain_strength, steadiness
from optimizer.policies.values import dispersion
from tests.support.evidence import MINUTE, shares_of, timeline, totals

YEAR = 365 * 24 * 60 * MINUTE


def two_phases(before, after, first=40, then=10):
    return np.array([before] * first + [after] * then, float)


def delayed_history(minutes, mean_minutes):
    rng, history = np.random.default_rng(0), History(1)
    at = np.repeat(np.arange(minutes) * MINUTE, 2000)
    delay, arm, ones = rng.exponential(mean_minutes * MINUTE, len(at)), np.zeros(len(at), int), np.ones(len(at))
    came = at + delay < minutes * MINUTE
    history.add(Shown(at, arm, ones), Clicked(at[came], arm[came], ones[came], ones[came], delay[came]))
    return history


def test_the_delay_is_learned_though_long_delays_are_seen_less_often():
    arrived = arrived_share(delayed_history(50, 8), 50 * MINUTE)
    np.testing.assert_allclose(arrived, 1 - np.exp(-np.arange(50, 0, -1) / 8), atol=0.02)


@pytest.mark.parametrize("now", [-YEAR, 7 * YEAR])
def test_a_clock_far_from_the_traffic_changes_next_to_nothing(now):
    history = delayed_history(50, 8)
    np.testing.assert_allclose(arrived_share(history, now), arrived_share(history, 50 * MINUTE), atol=0.12)


def test_a_new_arm_is_not_blamed_for_clicks_that_cannot_have_come_yet():
    clicks_came = two_phases([0.02, 0], [0, 0], then=4)
    evidence = timeline(two_phases([1000, 0], [500, 500], then=4), clicks_came, delay_ms=6 * MINUTE)
    beliefs = beliefs_of(evidence)
    assert beliefs.strength[1] == pytest.approx(beliefs.strength[0], rel=0.1)
    assert beliefs.awaited[1] == pytest.approx(2000 * 0.02, rel=0.1)


def test_an_arm_shown_mostly_at_high_tide_gets_no_credit_for_it():
    evidence = timeline(two_phases([900, 100], [100, 900], 25, 25), two_phases([0.03, 0.039], [0.01, 0.013], 25, 25))
    assert evidence.means[0] > 1.7 * evidence.means[1]
    strength = beliefs_of(evidence).strength
    assert strength[1] / strength[0] == pytest.approx(1.3, abs=0.1)


def test_levels_are_held_firmly_only_while_nothing_swings():
    tallies = (tally_of(timeline([[2000, 2000]], two_phases([0.02], [later], 25, 25))) for later in (0.02, 0.005))
    steady, swinging = (steadiness(tally.clicks, tally.exposure, np.ones(2)) for tally in tallies)
    assert steady.min() > 500
    assert swinging.max() < 2


def test_a_drop_is_suspected_at_its_edge_and_with_its_size():
    tally = tally_of(timeline([[2000, 5]], two_phases([0.02, 0.015], [0.01, 0.015])))
    drops = suspect_drops(tally.clicks, tally.exposure)
    assert np.argwhere(drops.log_odds > -5).tolist() == [[40, 0]]
    assert drops.mean[40, 0] == pytest.approx(np.log(0.5), abs=0.02)


@pytest.mark.parametrize(
    ("later", "changed"),
    [([0.01, 0.015, 0.01], 0), ([0.02, 0.015, 0.025], 2), ([0.01, 0.0075, 0.005], None)],
    ids=["fatigue", "riser", "low tide"],
)
def test_a_change_is_put_down_to_the_arm_that_changed(later, changed):
    tally = tally_of(timeline([[2000, 2000, 2000]], two_phases([0.02, 0.015, 0.01], later)))
    changes = find_changes(tally, plain_strength(tally.clicks, tally.exposure))
    if changed is None:
        assert changes.chance.max() < 0.01
    else:
        assert changes.chance[changed] > 0.99
        assert np.abs(changes.since[0]).argmax() == changed


def test_a_drop_sends_traffic_to_the_runner_up_until_it_is_explained():
    def runner_up_share(shown_later, rates_later):
        shown = np.vstack([[[1000, 1000, 1000]] * 10, two_phases([3000, 0, 0], shown_later, 30)])
        return shares_of(Auto, timeline(shown, two_phases([0.02, 0.015, 0.005], rates_later)))[1]

    assert runner_up_share([3000, 0, 0], [0.02, 0.015, 0.005]) < 0.05
    assert runner_up_share([3000, 0, 0], [0.01, 0.015, 0.005]) > 0.15
    assert runner_up_share([2000, 1000, 0], [0.01, 0.0075, 0.0025]) < 0.05
    assert runner_up_share([2000, 1000, 0], [0.01, 0.015, 0.005]) > 0.75


def test_the_pool_counts_each_arm_once_and_trusts_alike_arms_more():
    exposure = np.array([10_000.0] + [200] * 19)
    alike, varied = (pool_of(exposure * np.resize(rates, 20), exposure) for rates in ([1.1, 0.9], [1.9, 0.1]))
    assert varied.mean == pytest.approx(1, abs=0.1)
    assert alike.exposure > 5 * varied.exposure


def test_no_arm_is_given_up_for_good():
    early, late = (shares_of(Auto, totals([shown, 2000], [shown * 0.02, 24]))[1] for shown in (1e4, 1e8))
    assert late * 1e8 > 100 * early * 1e4


def test_an_arm_without_clicks_may_yet_be_worth_much():
    known, unknown = dispersion(totals([10_000, 500], [200, 0], value=[2, 50]))
    assert known == pytest.approx(2, rel=0.05)
    assert unknown > 20 * known


def test_old_bulk_totals_are_used_as_they_stand():
    evidence = replace(timeline([[3e6, 2e6, 1e6]], [0.02, 0.03, 0.01], delay_ms=np.nan), now=7 * YEAR)
    assert shares_of(Auto, evidence)[1] > 0.999
