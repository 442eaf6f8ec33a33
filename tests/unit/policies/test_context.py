"""The best ad for each visitor, through real counts and the Decider."""

from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from adbandit.simulate.context import ContextScenario, simulate_context
from adbandit.simulate.context_worlds import Weather
from optimizer.counts.audiences import Audiences
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import evidence_of
from optimizer.counts.facts import MICROS, Facts
from optimizer.events.contexts import context_codes
from optimizer.events.messages import Request
from optimizer.events.visitors import CELL, LOTS, read_audience_field
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.policies import POLICIES
from optimizer.policies.auto import Auto
from optimizer.policies.context.effects import fit_effects
from optimizer.serving.decider import Decider
from tests.support import sites

HOUR = 3_600_000


def serve(site, policy, rounds, size, seed=0):
    """The views of each round."""
    experiment = Experiment("e", msgspec.convert(site.table | {"policy": policy}, Definition))
    counts, audiences, rng, served = Counts.of(experiment), Audiences(), np.random.default_rng(seed), []
    replica = SimpleNamespace(counts=lambda _: counts, version=lambda _: len(served))
    decider = Decider(replica, lambda: len(served), 10, rng)

    def decide(requests):
        decider.renew([experiment])
        return msgspec.to_builtins(decider.decide(experiment, msgspec.convert(requests, list[Request])))

    for step in range(rounds):
        served.append(sites.visit(site, decide, rng, "e", size))
        decisions, _, clicked = zip(*served[-1], strict=True)
        cell = cells_of(counts, experiment, [decision.get("context") for decision in decisions])
        signatures = [read_audience_field(decision.get("audience", "0"))[0] for decision in decisions]
        cell["audience"] = audiences.assign(np.array(signatures, np.uint64))
        cell["slot"] = [decision.get("slot", 0) for decision in decisions]
        arms = [experiment.arms.index(decision["arm"]) for decision in decisions]
        counts.add(Facts.of(arms, step * 1000, cell=cell, impressions=1, clicks=clicked))
    return served


def cells_of(counts, experiment, contexts):
    cell = np.zeros(len(contexts), CELL)
    cell["context"], names = context_codes(experiment, contexts)
    counts.cells.name_values(names)
    return cell


def counts_of(arms, *features):
    experiment = Experiment("e", Definition(arms=tuple(map(str, range(arms))), context=features))
    return Counts.of(experiment), experiment


def shares_for(counts, cells, reward="click", now=0):
    policy = POLICIES["auto"](evidence_of(counts, reward, now))
    return policy.shares_for(np.ones((len(cells), len(counts.codes)), bool), 1, cells)


@pytest.mark.parametrize("policy", ["auto", "thompson"])
@pytest.mark.parametrize("site", [sites.TWO_AUDIENCES, sites.TARGETED], ids=["two audiences", "thirty ads"])
def test_the_best_ad_wins_though_the_best_audience_may_not_see_it(site, policy):
    assert sites.share_of_best(serve(site, policy, 20, 1000)[-1]) > 0.85


def test_each_device_gets_its_best_ad_in_the_first_slot():
    assert sites.share_of_best(serve(sites.DEVICES, "auto", 15, 400)[-1]) > 0.95


@pytest.mark.parametrize("policy", ["auto", "thompson"])
def test_an_ad_that_had_the_first_slot_to_itself_is_not_known_to_lead(policy):
    counts, _ = counts_of(3)
    cell = np.zeros(3, CELL)
    cell["slot"] = [1, 2, 2]
    counts.add(Facts.of([0, 1, 2], cell=cell, impressions=100_000, clicks=[10_000, 4000, 2000]))
    shares = POLICIES[policy](evidence_of(counts, "click", 0)).shares(np.array([[1, 1, 1], [0, 1, 1]], bool), 1)
    assert shares[0, :2].min() > 0.1
    assert shares[1, 2] < 0.01


def test_plain_traffic_gets_exactly_the_plain_policy():
    counts, _ = counts_of(3, "device")
    counts.add(Facts.of([0, 1, 2], impressions=1000, clicks=[10, 14, 12]))
    evidence, everyone = evidence_of(counts, "click", 0), np.ones(3, bool)
    policy = POLICIES["auto"](evidence)
    assert not policy.uses_cells
    assert (policy.shares(everyone, 1) == Auto(evidence).shares(everyone, 1)).all()


@pytest.mark.parametrize("reward", ["conversion", "value"])
def test_context_serves_the_reward_and_not_the_clicks(reward):
    counts, experiment = counts_of(2, "device")
    cell = cells_of(counts, experiment, [{"device": "mobile"}, {}] * 2)
    orders = np.array([300, 100, 100, 300])
    earned = {"conversions": orders, "micros": orders * 30 * MICROS, "squares": orders * 900}
    counts.add(Facts.of([0, 0, 1, 1], cell=cell, impressions=20_000, clicks=4000 - 5 * orders, **earned))
    assert shares_for(counts, cell[:2], reward).diagonal().min() > 0.95


def test_one_huge_order_does_not_take_a_device_over():
    counts, experiment = counts_of(2, "device")
    cell = cells_of(counts, experiment, [{"device": "mobile"}, {"device": "desktop"}] * 2)
    for lot in range(LOTS):
        clicks = np.array([12, 3, 3, 12])
        earned = {"clicks": clicks, "micros": clicks * MICROS, "squares": clicks}
        counts.add(Facts.of([0, 0, 1, 1], cell=cell, lot=lot, impressions=500, **earned))
    counts.add(Facts.of([1], cell=cell[:1], lot=5, clicks=1, micros=5000 * MICROS, squares=5000**2))
    assert shares_for(counts, cell[:2], "value").diagonal().min() > 0.9


def test_a_rare_or_unseen_value_starts_from_what_is_known_of_all():
    counts, experiment = counts_of(2, "country")
    cell = cells_of(counts, experiment, [{"country": name} for name in ("us", "de", "fr", "rare")] * 2)
    shown, clicks = [20_000, 20_000, 20_000, 30] * 2, [600, 400, 800, 0, 200, 150, 250, 1]
    counts.add(Facts.of([0] * 4 + [1] * 4, cell=cell, impressions=shown, clicks=clicks))
    strangers = cells_of(counts, experiment, [{"country": "rare"}, {"country": "unseen"}, {}])
    assert shares_for(counts, strangers)[:, 0].min() > 0.95


def test_a_mix_of_countries_that_follows_the_hour_favours_no_ad():
    """Ad 0 ran mostly by day, when the country that clicks most is awake. Ad 1 is a fifth better."""
    counts, experiment = counts_of(2, "country")
    for hour in range(48):
        cell = cells_of(counts, experiment, [{"country": "keen"}, {"country": "cool"}] * 2)
        day = 0.9 if hour % 24 < 12 else 0.1
        shown = np.round(20_000 * np.outer([day, 1 - day], [day, 1 - day]).ravel())
        clicks = np.round(shown * [0.05, 0.01, 0.06, 0.012])
        counts.add(Facts.of([0, 0, 1, 1], hour * HOUR, cell=cell, impressions=shown, clicks=clicks))
    assert shares_for(counts, cell[:2], now=48 * HOUR)[:, 1].min() > 0.9


def test_only_the_feature_that_changes_the_ranking_is_said_to():
    arm, device, country, noise = np.indices((3, 2, 4, 10)).reshape(4, -1)
    rng, contexts, chances = np.random.default_rng(0), np.column_stack((device, country, noise)).tolist(), []
    for _ in range(8):
        counts, experiment = counts_of(3, "device", "country", "noise")
        cell = cells_of(counts, experiment, [dict(zip(experiment.features, row, strict=True)) for row in contexts])
        clicks = rng.binomial(1000, 0.01 * (1 + country) * np.where(arm == device, 1.6, 1))
        counts.add(Facts.of(arm, cell=cell, impressions=1000, clicks=clicks))
        effects = fit_effects(evidence_of(counts, "click", 0), counts.cells.folded()).features
        chances.append([effect.term.moves_ranking for effect in effects])
    of_device, *of_others = np.mean(chances, 0)
    assert of_device > 0.99
    assert max(of_others) < 0.25


@pytest.mark.parametrize("arms", [1, 2, 1000])
@pytest.mark.parametrize("reward", ["click", "conversion", "value"])
def test_shares_are_probabilities_whatever_was_counted(arms, reward):
    """A user id as a feature, many audiences, huge values, refunds, and rows that are taken back."""
    rng, size = np.random.default_rng(arms), 3000
    counts, experiment = counts_of(arms, "user", "device", "returning")
    contexts = [{"user": user, "device": user % 3, "returning": user % 2 == 0} for user in range(size)]
    cell, arm = cells_of(counts, experiment, contexts), rng.integers(0, arms, size)
    cell["slot"], cell["audience"] = rng.integers(0, 21, size), rng.integers(0, 30, size)
    value = rng.choice([0, 0, 1, -5, 1e9], size)
    earned = {"clicks": value > 0, "conversions": value < 0, "micros": value * MICROS, "squares": value**2}
    counts.add(Facts.of(arm, np.arange(size) * 250, cell=cell, impressions=10 ** rng.integers(0, 9, size), **earned))
    counts.add(Facts.of(arm[:50], cell=cell[:50], impressions=-1))
    columns = np.array([rng.permutation(arms)[:5] for _ in range(40)])
    listed, eligible = np.ones(columns.shape, bool), np.zeros((40, arms), bool)
    np.put_along_axis(eligible, columns, True, 1)
    for name in ("auto", "thompson"):
        policy = POLICIES[name](evidence_of(counts, reward, size * 250))
        shares = policy.shares_for(eligible, 1, cell[:40])
        assert shares.sum(1) == pytest.approx(1)
        assert shares.min() >= 0
        assert not shares[~eligible].any()
        assert policy.shares(eligible, 1).sum(1) == pytest.approx(1)
        assert policy.shares_among(columns, listed, 1, cell[:40]) == pytest.approx(
            np.take_along_axis(shares, columns, 1)
        )


@pytest.mark.parametrize(
    ("world", "weather"), [("xor", None), ("flip", Weather(tide=0.5, wear=300_000, delay=10_000, time_zones=True))]
)
def test_features_cut_the_regret(world, weather):
    def regret(**declared):
        return simulate_context(
            ContextScenario(world, weather=weather, **declared), POLICIES["auto"], 2, 0
        ).regret.sum()

    assert regret() < 0.75 * regret(declared=())
