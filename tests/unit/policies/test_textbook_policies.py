import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from optimizer.policies import POLICIES
from optimizer.policies.draw import draw_spread
from optimizer.policies.posteriors import posterior_of
from optimizer.policies.quadrature import rough_odds
from tests.support.evidence import shares_of, totals

BOLDNESS = {"ucb": lambda n: 1.5 * math.log(n + 1), "ucb1": lambda n: 2 * math.log(n)}
POSTERIORS = [
    ([0, 5, 5], [0, 0, 5]),
    ([3000, 900, 40, 0], [90, 20, 1, 0]),
    ([1e9, 1e9, 50], [2e7, 2e7 + 5000, 0]),
    ([400_000, 300, 300], [8000, 2, 7]),
]


def test_thompson_gives_five_sixths_to_one_hit_against_one_miss():
    np.testing.assert_allclose(shares_of(POLICIES["thompson"], totals([1, 1], [1, 0])), [5 / 6, 1 / 6], atol=1e-7)


@pytest.mark.parametrize(("shown", "clicks"), POSTERIORS)
def test_thompson_matches_a_plain_integral(shown, clicks):
    beta = stats.beta(np.add(clicks, 1), np.subtract(shown, clicks) + 1)
    grid = np.sort(beta.ppf(stats.norm.cdf(np.linspace(-6, 6, 1500))[:, None]).ravel())
    below = beta.cdf(grid[:, None])
    exact = [integrate.trapezoid(np.delete(below, arm, 1).prod(1), below[:, arm]) for arm in range(len(shown))]
    evidence = totals(shown, clicks)
    np.testing.assert_allclose(shares_of(POLICIES["thompson"], evidence), exact, atol=1e-4)
    np.testing.assert_allclose(rough_odds(posterior_of(evidence), np.ones(len(shown), bool)), exact, atol=2e-3)


@pytest.mark.parametrize("name", BOLDNESS)
@pytest.mark.parametrize("batch", [1, 2, 9, 300])
def test_ucb_fills_a_batch_as_a_plain_loop_does(name, batch):
    rng = np.random.default_rng(batch)
    for _ in range(30):
        shown, pending = rng.choice([0, 3, 3, 40, 500], 6), rng.choice([0, 0, 4], 6)
        evidence = totals(shown, rng.binomial(shown, 0.2), pending=pending)
        chosen, boldness = shown + pending, BOLDNESS[name]((shown + pending).sum())
        for _ in range(batch):
            bonus = [math.sqrt(boldness / count) if count else math.inf for count in chosen]
            chosen[np.argmax(evidence.means + bonus)] += 1
        np.testing.assert_allclose(shares_of(POLICIES[name], evidence, batch) * batch, chosen - shown - pending)


def test_three_ucb_requests_before_any_feedback_go_to_three_ads():
    evidence, rng = totals([0] * 5, [0] * 5), np.random.default_rng(0)
    assert sorted(draw_spread(shares_of(POLICIES["ucb"], evidence, 3), 3, rng)) == [0, 1, 2]
    for _ in range(3):
        evidence = replace(evidence, pending=evidence.pending + shares_of(POLICIES["ucb"], evidence))
    assert evidence.pending.tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("name", "shown", "clicks", "batch", "expected"),
    [
        ("greedy", [1, 0, 1], [1, 0, 0], 1, [0, 1, 0]),
        ("greedy", [1, 1, 1], [0, 0, 1], 1, [0, 0, 1]),
        ("greedy", [9, 1, 1], [0, 0, 1], 1, [1, 0, 0]),
        ("epsilon-greedy", [9, 0], [5, 0], 1, [0, 1]),
        ("epsilon-greedy", [9, 2], [1, 1], 1, [0.05, 0.95]),
        ("epsilon-greedy", [9, 0], [5, 0], 10, [0.855, 0.145]),
    ],
)
def test_the_greedy_rules(name, shown, clicks, batch, expected):
    np.testing.assert_allclose(shares_of(POLICIES[name], totals(shown, clicks), batch), expected)
