"""The contract that every policy keeps."""

from dataclasses import replace

import numpy as np
import pytest

from optimizer.counts.history import History
from optimizer.policies import POLICIES
from optimizer.policies.draw import draw_spread
from tests.support.evidence import shares_of, timeline, totals

every_policy = pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
pytestmark = pytest.mark.filterwarnings("error")


def extreme_evidence(rng, arms, valued):
    sizes = np.floor(10 ** rng.uniform(0, rng.choice([0.5, 3, 9]), (rng.choice([1, 2, 9]), arms))) - 1
    rates = rng.choice([0, 1e-6, 0.02, 0.5, 1], rng.choice([1, arms]))
    return timeline(sizes, rates, rng.choice([0, 1e-6, 1, 1e9], arms) if valued else None, rng=rng)


@every_policy
@pytest.mark.parametrize("valued", [False, True])
def test_shares_are_probabilities_from_no_impressions_to_billions(policy, valued):
    rng = np.random.default_rng(0)
    for arms in [1, 2, 3, 12] * 20 + [1000]:
        eligible = rng.random((6, arms)) < 0.5
        eligible[np.arange(6), rng.integers(arms, size=6)] = True
        shares = policy(extreme_evidence(rng, arms, valued)).shares(eligible, int(rng.choice([1, 7, 2000])))
        assert shares.shape == eligible.shape
        assert (shares >= 0).all()
        assert (shares[~eligible] == 0).all()
        np.testing.assert_allclose(shares.sum(-1), 1, atol=1e-12)


@every_policy
@pytest.mark.parametrize("history", [None, History(4)])
def test_a_first_batch_is_split_evenly(policy, history):
    evidence = replace(totals([0] * 4, [0] * 4), history=history)
    np.testing.assert_allclose(shares_of(policy, evidence, batch=40), 0.25)


@pytest.mark.parametrize("name", ["epsilon-greedy", "ucb", "ucb1", "thompson", "auto"])
def test_the_best_of_two_hopeless_arms_wins_when_only_they_are_eligible(name):
    evidence = totals([1e6] * 3, [500_000, 10_000, 20_000])
    assert POLICIES[name](evidence).shares(np.array([[False, True, True]]), 1)[0, 2] > 0.94


@every_policy
def test_simulator_runs_get_the_shares_that_each_would_get_alone(policy):
    shown, clicks = [[900, 300, 40], [10, 2000, 2000]], [[30, 8, 1], [0, 40, 50]]
    together = policy(totals(shown, clicks)).shares(np.ones((2, 3), bool), 50)
    alone = [shares_of(policy, totals(*run), 50) for run in zip(shown, clicks, strict=True)]
    np.testing.assert_allclose(together, alone, atol=1e-4)


@every_policy
@pytest.mark.parametrize("batch", [5, 1000])
@pytest.mark.parametrize("value", [None, [1, 2, 9, 1]])
def test_the_simulator_allocates_by_the_shares(policy, batch, value):
    runs, shown, clicks = 40_000 // batch, [3000, 900, 40, 5000], [90, 20, 1, 900]
    eligible = np.array([True, True, True, False])
    many = policy(totals([shown] * runs, [clicks] * runs, value))
    counts = many.allocate(np.tile(eligible, (runs, 1)), batch, np.random.default_rng(0))
    assert (counts.sum(-1) == batch).all()
    expected = policy(totals(shown, clicks, value)).shares(eligible, batch)
    np.testing.assert_allclose(counts.mean(0) / batch, expected, atol=0.01)


@pytest.mark.parametrize("name", ["thompson", "auto"])
@pytest.mark.parametrize("rates", [[0.02, 0.01, 0.0], [0.0, 0.0, 0.0]])
def test_cents_and_dollars_give_the_same_shares(name, rates):
    dollars, cents = (
        timeline([[60, 50, 5]] * 80, rates, np.array([1.0, 1.9, 4.0]) * unit, rng=np.random.default_rng(1))
        for unit in (1, 100)
    )
    shares = shares_of(POLICIES[name], dollars)
    assert np.sort(shares)[-2] > 0.01
    np.testing.assert_allclose(shares_of(POLICIES[name], cents), shares, atol=1e-6)


def test_a_spread_draw_gives_every_request_its_share():
    rng = np.random.default_rng(0)
    shares = np.array([0.55, 0.0, 0.45])
    draws = np.array([draw_spread(shares, 4, rng) for _ in range(5000)])
    assert set((draws == 0).sum(1)) == {2, 3}
    np.testing.assert_allclose((draws[..., None] == np.arange(3)).mean(0), [shares] * 4, atol=0.025)
