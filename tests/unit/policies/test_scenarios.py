"""The simulator's drifting and unruly traffic, and quick versions of what `auto` promises on it."""

import numpy as np
import pytest

from adbandit.simulate.built_in import TWISTS
from adbandit.simulate.drift import Drift, Tide
from adbandit.simulate.users import Users
from tests.unit.policies.test_simulate import results, write

QUICK = ("--batch", 4000, "--runs", 60)


def test_every_scenario_runs_under_every_kind_of_policy():
    policies = "ucb,discounted-thompson,auto"
    rows = results(*TWISTS, "context-flip", "--policy", policies, "--runs", 2, "--rounds", 50_000, "--batch", 10_000)
    assert len(rows) == 3 * (len(TWISTS) + 1)
    assert all(0 < row["regret"] <= row["regret_p95"] <= row["regret_p99"] < row["optimum"] for row in rows)


def test_a_smooth_tide_is_a_sine():
    visitors = np.arange(0.0, 200_000, 5000)
    levels = Tide(0.5, 1.5, 50_000, smooth=True).mean(visitors, 1)
    np.testing.assert_allclose(levels, 1 + 0.5 * np.sin(2 * np.pi * visitors / 100_000), atol=1e-4)


@pytest.mark.parametrize("batch", [250, 4000])
def test_a_walk_goes_as_far_in_any_batches(batch):
    drift, nothing = Drift((500, 4), 0.025, 0, np.random.default_rng(0)), np.zeros((500, 4), int)
    for _ in range(100_000 // batch):
        drift.advance(nothing, nothing, batch)
    assert np.log(drift.served).std() == pytest.approx(0.25, rel=0.05)


def test_wear_is_judged_against_a_policy_that_wears_out_its_own_ads(tmp_path):
    text = "rounds = 20000\nbatch = 20\nrates = [0.2, 0.1]\nwear = 10000"
    [row] = results(write(tmp_path, text), "--policy", "random", "--runs", 10)
    # The ideal policy leaves both ads at the same rate, which is their geometric mean ÷ e.
    assert row["optimum"] == pytest.approx(10_000 * (0.3 - 2 * np.sqrt(0.02) / np.e), rel=0.002)
    assert row["optimum"] - row["regret"] == pytest.approx(3000 * (1 - 1 / np.e), rel=0.002)


def test_repeat_users_click_as_much_in_all_but_scatter_more():
    shown, rates, rng = np.full((4000, 2), 500), np.full((4000, 2), 0.1), np.random.default_rng(0)
    clicks = Users(views=50).click(shown, rates, rng)
    assert clicks.counts.mean() == pytest.approx(50, rel=0.02)
    assert clicks.counts.var() > 5 * 50
    assert len(clicks.lots) == clicks.counts.sum()


@pytest.mark.parametrize(("option", "worse_share"), [("--holdout", 0.1), ("--min-share", 0.2)])
def test_a_holdout_and_a_floor_cost_what_they_give_the_worse_ad(tmp_path, option, worse_share):
    path = write(tmp_path, "rounds = 100000\nbatch = 500\nrates = [0.1, 0.5]")
    [row] = results(path, "--policy", "thompson", "--runs", 10, option, 0.2)
    assert row["regret"] == pytest.approx(100_000 * worse_share * 0.4, rel=0.03)


def test_discounted_thompson_is_thompson_that_forgets():
    policies = "thompson,discounted-thompson:1000000000,discounted-thompson"
    plain, hardly, forgetful = results("riser", "--policy", policies, *QUICK)
    assert hardly["regret"] == pytest.approx(plain["regret"], abs=4 * plain["regret_se"])
    assert forgetful["regret"] < 0.7 * plain["regret"]


@pytest.mark.parametrize(("scenario", "part"), [("wear", 0.85), ("walk", 1)])
def test_auto_follows_smooth_change_better_than_either_thompson(scenario, part):
    auto, *others = results(scenario, "--policy", "auto,thompson,discounted-thompson", *QUICK)
    assert auto["regret"] < part * min(row["regret"] for row in others)


def test_auto_allows_for_purchases_that_come_hours_later():
    auto, thompson = results("purchases", "--policy", "auto,thompson", *QUICK)
    assert auto["regret"] < 0.7 * thompson["regret"]


@pytest.mark.parametrize("scenario", ["windfall", "bot"])
def test_one_order_or_one_bot_costs_little(scenario):
    unruly, steady = results(scenario, "steady", "--policy", "auto", "--rounds", 200_000, *QUICK)
    assert unruly["regret"] - steady["regret"] < 0.04 * steady["optimum"]
