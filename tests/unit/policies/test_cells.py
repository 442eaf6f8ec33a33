"""Counts by audience, slot and feature are exact and bounded, however they were added."""

from collections import Counter

import numpy as np
import pytest

from optimizer.counts import cells as limits
from optimizer.counts.counts import Counts
from optimizer.counts.facts import Facts
from optimizer.counts.features import MOST_VALUES
from optimizer.events.contexts import context_codes
from optimizer.events.visitors import CELL
from optimizer.experiments.experiment import Definition, Experiment

ARMS = ("a", "b", "c")


def experiment_with(*features):
    return Experiment("e", Definition(arms=ARMS, context=features))


def add(counts, experiment, contexts, rng, start=0, audiences=(0, 5, 6)):
    """Returns what was added, as (context, slot, audience, arm, clicked)."""
    size = len(contexts)
    cell = np.zeros(size, CELL)
    cell["context"], names = context_codes(experiment, contexts)
    cell["slot"], cell["audience"] = rng.integers(0, 4, size), rng.choice(audiences, size)
    arm, clicked = rng.integers(0, 3, size), rng.random(size) < 0.2
    shown = Facts.of(arm, start + np.arange(size) * 250, cell=cell, impressions=1)
    counts.cells.name_values(names)
    counts.add(shown)
    clicks = shown.only(clicked)
    counts.add(Facts.of(clicks.arm, clicks.shown_at, cell=clicks.cell, clicks=1, micros=1_100_000, squares=1.21))
    return list(zip(contexts, cell["slot"].tolist(), cell["audience"].tolist(), arm.tolist(), clicked, strict=True))


def assert_counts(breakdown, rows, label_of):
    shown = Counter((label_of(row), row[3]) for row in rows)
    clicks = Counter((label_of(row), row[3]) for row in rows if row[4])
    assert set(breakdown.labels) == {label for label, _ in shown}
    for table, expected in ((breakdown.impressions, shown), (breakdown.clicks, clicks)):
        assert table.tolist() == [[expected[label, arm] for arm in range(3)] for label in breakdown.labels]
    assert np.allclose(breakdown.value, breakdown.clicks * 1.1, rtol=1e-15)


def visitors(rng, size):
    devices = ("phone", "desk", None)
    return [{"device": devices[rng.integers(3)], "city": str(rng.zipf(1.15))} for _ in range(size)]


@pytest.mark.parametrize("shards", [1, 3])
def test_counts_are_exact_across_snapshots_and_shards(shards):
    rng, experiment, rows = np.random.default_rng(0), experiment_with("device", "city"), []
    parts = [Counts.of(experiment) for _ in range(shards)]
    for step, size in enumerate([1, 3000, 7, 1, 500, 6000] * 3):
        part = step // 6 % shards
        rows += add(parts[part], experiment, visitors(rng, size), rng, step * 10**7)
        if step % 4 == 0:
            parts[part] = Counts.from_snapshot(parts[part].to_snapshot())
    counts = parts[0]
    for part in parts[1:]:
        part.arrange(reversed(experiment.codes.values()))
        counts.merge(part)

    assert_counts(counts.cells.by_slot(), rows, lambda row: row[1])
    assert_counts(counts.cells.by_audience(), rows, lambda row: row[2])
    assert_counts(counts.cells.by_value("device"), rows, lambda row: row[0]["device"] or "")
    cities = counts.cells.by_value("city")
    named = set(cities.labels)
    assert {"1", "2", "3", None} <= named
    assert len(named) <= MOST_VALUES + 1
    assert_counts(cities, rows, lambda row: row[0]["city"] if row[0]["city"] in named else None)


def test_strata_follow_the_buckets_of_the_history():
    rng, experiment = np.random.default_rng(1), experiment_with()
    counts = Counts.of(experiment)
    for step in range(120):
        add(counts, experiment, [None] * 100, rng, step * 25_000)
    strata, starts, _ = counts.cells.folded().timeline
    shown = strata.by_arm(strata.keys[0], len(starts), len(ARMS))[0]
    assert (starts == counts.history.starts).all()
    assert (shown == counts.history.impressions).all()


def test_a_feature_that_came_later_or_was_replaced_is_missing_from_the_other_impressions():
    rng = np.random.default_rng(2)
    counts = Counts.of(experiment_with())
    rows = add(counts, experiment_with(), [{}] * 50, rng)
    rows += add(counts, experiment_with("old"), [{"old": str(user)} for user in range(700)], rng)
    counts.cells.folded()
    rows += add(counts, experiment_with("new"), [{"new": "x"}, {"new": "y"}, {}] * 30, rng)
    assert_counts(counts.cells.by_value("new"), rows, lambda row: row[0].get("new", ""))


def test_state_is_bounded_when_every_feature_and_audience_is_new_each_time():
    rng, features = np.random.default_rng(3), tuple("abcdefgh")
    experiment = experiment_with(*features)
    counts = Counts.of(experiment)
    for step in range(10):
        contexts = [dict(zip(features, row, strict=True)) for row in rng.integers(2, 400, (5000, 8)).tolist()]
        add(counts, experiment, contexts, rng, step * 10**7, rng.integers(1, 2**60, 60))
    cells = counts.cells.folded()
    assert cells.joint.size <= limits.MOST_JOINT_ROWS
    assert len(cells.audiences) <= limits.MOST_AUDIENCES
    assert cells.by_audience().impressions.sum() == cells.by_value("h").impressions.sum() == 50_000
    assert len(counts.to_snapshot()) < 3_000_000
