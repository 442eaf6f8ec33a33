"""What `auto` believes and does, on noise-free traffic where the right answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from optimizer.policies.auto import Auto, beliefs_of
from optimizer.policies.auto.periods import periods_of
from optimizer.policies.auto.steps import steps_in
from optimizer.policies.auto.tracking import Motion, track
from optimizer.policies.auto.tuning import FITTED
from tests.support.evidence import MINUTE, shares_of, timeline, totals

YEAR = 365 * 24 * 60 * MINUTE


def two_phases(before, after, first=40, then=10):
    return np.array([before] * first + [after] * then, float)


def against_the_first(evidence):
    strength = np.exp(beliefs_of(evidence).log_strength)
    return strength[1:] / strength[0]


def test_with_no_motion_the_filter_adds_the_periods_up():
    rng = np.random.default_rng(0)
    exposure = np.full((12, 3, 1), 50.0)
    clicks, still = rng.poisson(exposure * [[0.5], [1], [1.5]]).astype(float), np.zeros((12, 3, 1, 1))
    log_rate, variance, _ = (found.ravel() for found in track(clicks, exposure, Motion(still, still, still), 5))
    summed = clicks.sum(0).ravel() + 5
    np.testing.assert_allclose(np.exp(log_rate), summed / 605, rtol=0.01)
    np.testing.assert_allclose(variance, 1 / summed, rtol=0.05)


def test_a_new_arm_is_not_blamed_for_clicks_that_cannot_have_come_yet():
    clicks_came = two_phases([0.02, 0], [0, 0], then=4)
    evidence = timeline(two_phases([1000, 0], [500, 500], then=4), clicks_came, delay_ms=6 * MINUTE)
    assert against_the_first(evidence) == pytest.approx(1, rel=0.1)
    assert periods_of(evidence).awaited[1] == pytest.approx(2000 * 0.02, rel=0.1)


def test_an_arm_shown_mostly_at_high_tide_gets_no_credit_for_it():
    evidence = timeline(two_phases([900, 100], [100, 900], 25, 25), two_phases([0.03, 0.039], [0.01, 0.013], 25, 25))
    assert evidence.means[0] > 1.7 * evidence.means[1]
    assert against_the_first(evidence) == pytest.approx(1.3, abs=0.1)


@pytest.mark.parametrize(
    ("later", "changed"),
    [([0.01, 0.015, 0.01], 0), ([0.02, 0.015, 0.025], 2), ([0.01, 0.0075, 0.005], None), ([0.01, 0.0075, 0.0125], 2)],
    ids=["fatigue", "riser", "low tide", "riser at low tide"],
)
def test_a_step_is_put_down_to_the_arm_that_took_it(later, changed):
    evidence = timeline([[2000, 2000, 2000]], two_phases([0.02, 0.015, 0.01], later))
    own = steps_in(periods_of(evidence), FITTED).own.sum(0).ravel()
    assert own.max() < 0.02 if changed is None else own.argmax() == changed and own.max() > 0.2
    np.testing.assert_allclose(against_the_first(evidence), np.divide(later[1:], later[0]), rtol=0.1)


def test_a_drop_sends_traffic_to_the_runner_up_until_it_is_explained():
    def runner_up_share(shown_later, rates_later):
        shown = np.vstack([[[1000, 1000, 1000]] * 10, two_phases([2900, 100, 0], shown_later, 30)])
        return shares_of(Auto, timeline(shown, two_phases([0.02, 0.015, 0.005], rates_later)))[1]

    assert runner_up_share([3000, 0, 0], [0.02, 0.015, 0.005]) < 0.05
    assert runner_up_share([3000, 0, 0], [0.04, 0.015, 0.005]) < 0.05
    assert runner_up_share([3000, 0, 0], [0.01, 0.015, 0.005]) > 0.15
    assert runner_up_share([2000, 1000, 0], [0.01, 0.0075, 0.0025]) < 0.05
    assert runner_up_share([2000, 1000, 0], [0.01, 0.015, 0.005]) > 0.75


def test_an_arm_that_slid_slowly_is_judged_as_it_is_now():
    rates = np.column_stack([np.full(200, 0.02), np.geomspace(0.04, 0.015, 200)])
    evidence = timeline([[2000, 2000]], rates)
    assert evidence.means[1] > 1.25 * evidence.means[0]
    assert against_the_first(evidence) == pytest.approx(0.75, rel=0.1)


def test_wear_is_foreseen_for_the_arm_that_is_shown_and_not_for_the_one_that_rests():
    shown = two_phases([1000, 1000, 1000], [3000, 0, 0], 60, 30)
    rates = [0.03, 0.02, 0.01] * np.exp(-shown.cumsum(0) / 150_000)
    np.testing.assert_allclose(against_the_first(timeline(shown, rates)), rates[-1, 1:] / rates[-1, 0], rtol=0.12)


def test_no_arm_is_given_up_for_good():
    early, late = (shares_of(Auto, totals([shown, 2000], [shown * 0.02, 24]))[1] for shown in (1e4, 1e8))
    assert late * 1e8 > 100 * early * 1e4


def test_an_unlucky_start_is_not_the_end():
    """The best ad of the demo, after no click in its first 21 views, is due at least as many again."""
    shares = shares_of(Auto, totals([21, 3000, 150, 100, 60, 40], [0, 627, 25, 13, 6, 2]))
    assert shares[0] * 3000 > 21


def test_an_ad_that_was_given_up_gets_a_little_traffic_in_case_it_has_changed():
    shown = two_phases([1000, 200], [2000, 0], 10, 150)
    assert 0.002 < shares_of(Auto, timeline(shown, [0.02, 0.012]))[1] < 0.1


def test_old_bulk_totals_are_used_as_they_stand():
    evidence = replace(timeline([[3e6, 2e6, 1e6]], [0.02, 0.03, 0.01], delay_ms=np.nan), now=7 * YEAR)
    assert shares_of(Auto, evidence)[1] > 0.999
