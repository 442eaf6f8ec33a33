import csv
import gzip
from itertools import product

import numpy as np
import pytest

from monitoring.report import wording
from monitoring.report.breakdown import breakdown
from optimizer.counts.comparisons import MOST_ROWS
from optimizer.counts.facts import Facts
from optimizer.events.contexts import context_codes
from optimizer.events.visitors import CELL, LOTS
from tests.support.made_up_reports import START, Tally


def visited(traffic, features=("device", "country", "browser")):
    """`traffic` gives the impressions and rates for a visitor's features, which are 0 or 1."""
    tally = Tally(context=features, seed=0)
    for _ in tally.minutes(5):
        for values in product((0, 1), repeat=len(features)):
            tally.show(*traffic(*values), context=dict(zip(features, values, strict=True)))
    return tally.report()


def logged(tally, arms, contexts, clicks):
    """One impression a row, a second apart."""
    cell, rows = np.zeros(len(arms), CELL), np.arange(len(arms))
    cell["context"], names = context_codes(tally.experiment, contexts)
    tally.counts.cells.name_values(names)
    tally.counts.add(Facts.of(arms, START + rows * 1000, cell=cell, lot=rows % LOTS, impressions=1, clicks=clicks))
    return tally.report()


def effects(report):
    return {feature.feature: feature.effect for feature in report.features}


def test_it_says_which_features_matter_and_who_prefers_what():
    def traffic(device, country, browser):
        order = slice(None, None, -1 if device else 1)
        return np.array([1800, 200])[order] * (3 - 2 * device), np.array([0.04, 0.02])[order] * (1 + country)

    report = visited(traffic)
    assert wording.visitors(report) == [
        "Features: `device` changes how the ads compare; `country` changes only the overall rate; "
        "`browser` has made no clear difference so far.",
        "a does best for visitors with device = 0.",
        "b does best for visitors with device = 1.",
    ]
    assert (report.best_arm, report.winner, report.no_winner) == ("a", None, "depends_on_visitor")
    assert report.even_split_reward == pytest.approx(report.impressions * 0.045, 0.05)


def test_a_pair_of_features_can_matter_where_neither_does_alone():
    report = visited(lambda device, country, _: ([1000, 1000], [0.04, 0.02] if device ^ country else [0.02, 0.04]))
    assert effects(report) == {"device": "comparison", "country": "comparison", "browser": "none"}
    best = {tuple(audience.context.values()): audience.best_arm for audience in report.audiences}
    assert best == {("0", "0"): "b", ("1", "1"): "b", ("0", "1"): "a", ("1", "0"): "a"}


def test_an_ad_does_not_win_by_being_shown_to_the_keener_visitors():
    report = visited(lambda device, *_: ([4500, 500], [0.08, 0.1]) if device else ([500, 4500], [0.016, 0.02]))
    assert report.arms[0].ctr > 2 * report.arms[1].ctr
    assert (report.winner, effects(report)["device"], report.audiences) == ("b", "rate", [])


def test_a_user_id_as_a_feature_leaves_the_table_small_and_the_verdict_right():
    rng, tally = np.random.default_rng(0), Tally(context=("user", "zip", "device"))
    arms, zips = rng.integers(2, size=100_000), rng.integers(500, size=100_000).tolist()
    contexts = [{"user": row, "zip": zips[row], "device": row % 3} for row in range(len(arms))]
    report = logged(tally, arms, contexts, rng.random(len(arms)) < 0.02 + 0.01 * arms)
    assert tally.counts.comparisons.keys.shape[1] <= MOST_ROWS
    assert (report.winner, set(effects(report).values())) == ("b", {"none"})


def test_womens_changes_how_hillstroms_emails_compare(data):
    with gzip.open(data / "hillstrom.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    arms = sorted({row["treatment"] for row in rows})
    tally = Tally(arms, context=("recency", "mens", "womens", "zip_code", "newbie", "channel"))
    report = logged(tally, [arms.index(row["treatment"]) for row in rows], rows, [int(row["visit"]) for row in rows])
    assert (effects(report)["womens"], effects(report)["zip_code"]) == ("comparison", "rate")
    assert report.winner == "Mens E-Mail"
    found = breakdown(tally.experiment, tally.counts, "womens").rows
    counts = {row["womens"]: (row["clicks"], row["impressions"]) for row in found if row["arm"] == "Womens E-Mail"}
    assert counts == {"1": (2171, 11_765), "0": (1067, 9622)}
