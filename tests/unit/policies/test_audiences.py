"""Within an audience, every ad meets the same mix of visitors."""

import numpy as np
import pytest

from optimizer.counts.audiences import Audiences
from optimizer.events.visitors import signature
from optimizer.experiments.experiment import Definition, Experiment

VISITORS = 20_000


def audiences_of(eligible, batch):
    arms = np.array([f"ad{arm}" for arm in range(eligible.shape[1])])
    experiment = Experiment("e", Definition(arms=tuple(arms.tolist())))
    signatures = np.array([signature(experiment, arms[row].tolist()) for row in eligible], np.uint64)
    audiences = Audiences()
    return np.concatenate([audiences.assign(signatures[at : at + batch]) for at in range(0, len(eligible), batch)])


def worst_bias(eligible, rates, audience):
    """Of equal ads: how far the rate of those who may see one strays from the average of their audiences."""
    which = np.unique(audience, return_inverse=True)[1]
    expected = (np.bincount(which, rates) / np.bincount(which))[which]
    seen = eligible.any(0)
    return np.abs((rates @ eligible)[seen] / (expected @ eligible)[seen] - 1).max()


def targeted(rng, lists, parts, dropped=0.1):
    kind = rng.choice(len(lists), VISITORS, p=parts)
    eligible = np.array(lists)[kind] & (rng.random((VISITORS, len(lists[0]))) > dropped)
    return eligible, np.array([8.0, 1, 3, 0.5])[kind]


def halves(rng):
    return targeted(rng, [rng.random(30) < 0.6 for _ in range(4)], [0.4, 0.3, 0.25, 0.05])


def one_ad_apart(rng):
    return targeted(rng, [np.arange(30) != ad for ad in (-1, 3, 7)], [0.3, 0.5, 0.2])


def an_ad_for_the_few(rng):
    return targeted(rng, [np.arange(30) != ad for ad in (-1, 3)], [0.06, 0.94])


def hundreds_of_ads(rng):
    return targeted(rng, [rng.random(200) < 0.5 for _ in range(3)], [0.4, 0.3, 0.3], 0.02)


def new_targeting(rng):
    (early, early_rates), (late, late_rates) = halves(rng), halves(rng)
    return np.vstack((early, late)), np.append(early_rates, late_rates)


def shrinking(rng):
    """Each of three slots lacks the ads of those before, and some ads are far likelier to come first."""
    rank = np.argsort(np.argsort(rng.gumbel(size=(VISITORS, 30)) + np.arange(30) / 3))
    slot = rng.integers(0, 3, VISITORS)
    return rank < 30 - slot[:, None], np.array([10.0, 4, 2])[slot]


def capped(rng):
    """Heavy users click less, and have used up the leading ads."""
    heavy = rng.random(VISITORS) < 0.4
    used_up = np.arange(30) < (heavy * rng.integers(0, 5, VISITORS))[:, None]
    return ~used_up & (rng.random((VISITORS, 30)) > 0.1), np.where(heavy, 1.0, 4)


@pytest.mark.parametrize("batch", [40, 25_000])
@pytest.mark.parametrize(
    "traffic", [halves, one_ad_apart, an_ad_for_the_few, hundreds_of_ads, new_targeting, shrinking, capped]
)
def test_audiences_are_fair_and_few(traffic, batch):
    eligible, rates = traffic(np.random.default_rng(0))
    audience = audiences_of(eligible, batch)
    assert worst_bias(eligible, rates, np.zeros(len(rates))) > 0.15
    assert worst_bias(eligible, rates, audience) < 0.05
    assert len(np.unique(audience)) <= 256


def test_a_list_that_recurs_gets_its_own_audience_however_late_it_comes():
    rng, audiences = np.random.default_rng(1), Audiences()
    audiences.assign(rng.integers(1, 2**30, 10_000).astype(np.uint64))
    later = np.where(rng.random(2000) < 0.1, 12345, rng.integers(1, 2**30, 2000)).astype(np.uint64)
    assert ((audiences.assign(later) == 12345) == (later == 12345)).all()
