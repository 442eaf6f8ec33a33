import numpy as np
import pytest

from adbandit.simulate.markets import Tide
from benchmarks.winner import first_winners
from optimizer.stats.verdict import even_split_reward, likeliest_best, winner
from tests.support.evidence import everyone, timeline

DAY = (np.arange(50) < 25)[:, None]


def verdict(evidence, eligible=None):
    eligible = everyone(evidence) if eligible is None else np.array(eligible, bool)
    return likeliest_best(evidence, eligible), winner(evidence, eligible)


@pytest.mark.parametrize(
    ("shown", "rates", "value", "eligible", "expected"),
    [
        ([1000, 1000], [0.010, 0.013], None, None, (1, None)),
        ([1e5, 1e5], [0.010, 0.013], None, None, (1, 1)),
        ([1e9, 1e9], [0.01001, 0.01], None, None, (0, None)),
        ([1e9, 1e9], [0.0102, 0.01], None, None, (0, 0)),
        ([1e5, 1e5], [0.02, 0.002], [1, 30], None, (1, 1)),
        ([1e5, 1e5], [0.02, 0.00004], [1, 900], None, (1, None)),
        ([1e5, 1e5, 0], [0.01, 0.02, 0], None, None, (1, None)),
        ([1e5, 1e5, 1e5], [0.01, 0.02, 0.03], None, [1, 1, 0], (1, 1)),
        ([1e5, 1e5, 0], [0.01, 0.09, 0], None, [1, 0, 1], (0, None)),
        ([1e5, 1e5], [0.01, 0.02], None, [1, 0], (0, None)),
    ],
)
def test_one_bucket_of_totals(shown, rates, value, eligible, expected):
    assert verdict(timeline([shown], rates, value), eligible) == expected


def test_the_tide_fools_neither_the_verdict_nor_the_even_split():
    rates = np.where(DAY, 3, 1) * [0.010, 0.013]
    evidence = timeline(np.where(DAY, [9000, 1000], [1000, 9000]), rates)
    assert evidence.means.argmax() == 0
    assert verdict(evidence) == (1, 1)
    np.testing.assert_allclose(even_split_reward(evidence, everyone(evidence)), (5000 * rates).sum(1).cumsum(), 0.02)


def test_a_low_tide_with_only_the_leader_running_does_not_unseat_it():
    evidence = timeline(np.where(DAY, [5000, 5000], [10_000, 0]), np.where(DAY, 3, 1) * [0.0115, 0.010])
    assert verdict(evidence)[0] == 0


def test_ads_that_never_ran_together_have_no_winner():
    assert verdict(timeline(np.where(DAY, [9000, 0], [0, 9000]), [0.01, 0.02])) == (1, None)


def test_a_winner_that_wears_out_is_no_longer_called():
    rates = np.array([[0.03, 0.02]] * 45 + [[0.01, 0.02]] * 5)
    assert verdict(timeline([[3000, 3000]], rates[:45])) == (0, 0)
    assert verdict(timeline([[3000, 3000]], rates)) == (1, None)


def test_an_even_split_is_over_the_ads_running_at_each_time():
    evidence = timeline(np.where(DAY, [9000, 1000, 0], [0, 1000, 9000]), [0.03, 0.01, 0.02])
    even = even_split_reward(evidence, np.array([False, True, True]))
    np.testing.assert_allclose(even[[24, 49]], [25 * 200, 25 * 200 + 25 * 150], rtol=0.02)


@pytest.mark.parametrize(("tide", "delay_ms"), [(None, 0), (Tide(0.5, 1.5, 20_000), 500_000)])
def test_equal_ads_seldom_get_a_winner_however_often_it_is_asked(tide, delay_ms):
    called = first_winners([0.02, 0.02], "thompson", 400, tide=tide, delay_ms=delay_ms, rounds=150_000, batch=500)
    assert (called >= 0).mean() <= 0.05


def test_a_holdout_lets_a_real_lead_be_called():
    called = first_winners([0.010, 0.013], "thompson", 400, holdout=0.1, batch=1000)
    assert (called == 1).mean() >= 0.9
    assert not (called == 0).any()
