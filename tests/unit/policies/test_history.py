import numpy as np
import pytest

from optimizer.counts.buckets import MOST_BUCKETS
from optimizer.counts.facts import MICROS, Facts
from optimizer.counts.history import History
from tests.support.evidence import timeline

YEAR = 365 * 86_400_000


def add(history, at, arm, clicked=None, delay=0.0):
    clicks = np.array(0 if clicked is None else clicked, np.int64)
    history.add(Facts.of(arm, at, impressions=1, clicks=clicks, micros=2 * MICROS * clicks, delay=delay))


def test_each_bucket_holds_exactly_the_rows_of_its_time_whatever_their_order():
    rng, history, rows = np.random.default_rng(0), History(3), []
    spans = [(1, 5, 6), (0, 0, 1), (100_000, 0, YEAR), (500, -YEAR, 2 * YEAR), (3000, 9, 10)]
    for count, start, stop in spans + [(3, 2 * YEAR + step, 2 * YEAR + step + 5) for step in range(300)]:
        rows.append((rng.integers(start, stop, count), rng.integers(3, size=count), rng.random(count) < 0.1))
        add(history, *rows[-1])
        assert len(history.starts) <= MOST_BUCKETS
    at, arm, clicked = map(np.concatenate, zip(*rows, strict=True))
    assert (history.starts[1:] >= history.ends[:-1]).all()
    inside = ((history.starts[:, None] <= at) & (at < history.ends[:, None])).astype(float)
    assert (history.impressions == inside @ np.eye(3)[arm]).all()
    assert (history.clicks == (inside * clicked) @ np.eye(3)[arm]).all()
    assert (history.reward == 2 * history.clicks).all()
    np.testing.assert_allclose(history.exposure.sum(1), history.sizes)


@pytest.mark.parametrize("spacing_ms", [0.01, 60_000])
def test_recent_traffic_stays_finely_cut_at_any_speed(spacing_ms):
    history = History(1)
    for first in range(0, 200_000, 100):
        add(history, np.arange(first, first + 100) * spacing_ms, [0] * 100)
    assert history.sizes[-10:].max() <= 1000
    assert history.sizes.max() <= 40_000


@pytest.mark.parametrize("ahead_ms", [3_600_000, YEAR])
def test_a_timestamp_in_the_future_does_not_swallow_later_traffic(ahead_ms):
    history = History(1)
    add(history, [0, 1, ahead_ms], [0] * 3)
    for first in range(10, 20_000, 20):
        add(history, np.arange(first, first + 20), [0] * 20)
    assert history.sizes[-1] == 1
    assert history.sizes[-10:].max() < 1000


def test_a_late_click_goes_to_its_impression_and_only_known_delays_are_learned():
    history = History(2)
    add(history, [0, 10_000], [0, 1])
    history.add(Facts.of([0, 0], 0, clicks=[1, 5], delay=[20_000, np.nan]))
    assert history.clicks.tolist() == [[6, 0], [0, 0]]
    assert history.delays.sum() == 1


def test_equal_arms_stay_equal_in_merged_buckets_though_one_ran_mostly_by_day():
    day = (np.arange(1000) % 8 < 4)[:, None]
    history = timeline(np.where(day, [8000, 2000], [2000, 8000]), np.where(day, 0.03, 0.01)).history
    raw, fair = (history.clicks[0] / shown[0] for shown in (history.impressions, history.exposure))
    assert raw[0] / raw[1] > 1.7
    assert fair[0] / fair[1] == pytest.approx(1, abs=0.03)


def test_select_and_the_stored_form_make_independent_copies():
    history = History(2)
    add(history, [5, 5, 5], [0, 1, 1], [1, 0, 1], delay=300)
    copy = History.from_arrays(history.select([1, -1, 0]).to_arrays())
    add(copy, [5], [1], [1], delay=300)
    assert (copy.impressions.tolist(), copy.delays.sum()) == ([[2, 1, 1]], 3)
    assert (history.impressions.tolist(), history.delays.sum()) == ([[1, 2]], 2)


def test_a_row_that_is_taken_back_leaves_nothing():
    history = History(2)
    row = Facts.of([1], 5, impressions=1, clicks=1, micros=MICROS, delay=300)
    history.add(row)
    history.add(row._replace(impressions=-row.impressions, clicks=-row.clicks, micros=-row.micros))
    assert not any(array.any() for name, array in history.to_arrays().items() if name not in ("starts", "ends"))


@pytest.mark.parametrize("shards", [2, 8])
def test_shards_merge_into_a_history_as_fine_and_as_fair_as_their_own(shards):
    """Two equal ads, of which one has most of the traffic by day. A third starts near the end."""
    rng, parts, rows = np.random.default_rng(0), [History(3) for _ in range(shards)], 1000
    for batch in range(400):
        day, at = batch % 40 < 20, batch * 1000 + rng.integers(1000, size=rows)
        arm = np.where((batch >= 390) & (rng.random(rows) < 0.1), 2, rng.random(rows) < (0.2 if day else 0.8))
        clicked, shard = rng.random(rows) < (0.3 if day else 0.1), rng.integers(shards, size=rows)
        for number, part in enumerate(parts):
            add(part, at[shard == number], arm[shard == number], clicked[shard == number])
    merged, before = History(3), parts[0].impressions.copy()
    for part in parts:
        merged.merge(part)
    assert (parts[0].impressions == before).all()
    for name in ("impressions", "clicks", "reward"):
        assert (getattr(merged, name).sum(0) == sum(getattr(part, name).sum(0) for part in parts)).all()
    assert merged.delays.sum() == merged.clicks.sum()
    assert 25 < len(merged.starts) <= MOST_BUCKETS
    assert (merged.starts < merged.ends).all()
    assert (merged.starts[1:] >= merged.ends[:-1]).all()
    assert merged.sizes[-3:].max() < 3000
    assert merged.starts[merged.impressions[:, 2] > 0].min() > 385_000
    assert unfairness(merged) < np.mean([unfairness(part) for part in parts]) + 0.03


def unfairness(history):
    """How far apart the first two ads seem, when compared within buckets."""
    clicks, exposure = history.clicks[:, :2], history.exposure[:, :2]
    first, second = clicks.sum(0) / (clicks.sum(1) / (exposure.sum(1) + 1e-9) @ exposure)
    return abs(np.log(first / second))
