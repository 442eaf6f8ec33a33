"""Regroups the stored buckets, which grow finer towards the present, into periods fit to draw."""

from typing import NamedTuple

import numpy as np

from monitoring.report.report import Timeline
from optimizer.arrays import Floats

MOST_PERIODS = 40
# Impressions at either end are strays if they are at most this share of all, yet would take up most of the axis.
STRAY_SHARE = 0.01


class Periods(NamedTuple):
    """Times are epoch milliseconds. `impressions` has a row for each of `middles`, and a column for each arm."""

    start: int
    end: int
    middles: list[int]
    impressions: Floats
    strays: int


def even_periods(timeline: Timeline) -> Periods:
    counts = np.array(timeline.impressions)
    starts, ends = np.array(timeline.starts), np.array(timeline.ends) - 1
    kept = _without_strays(counts.sum(1), starts.tolist(), ends.tolist())
    strays = round(counts.sum() - counts[kept].sum())
    counts, starts, ends = counts[kept], starts[kept], ends[kept]
    slots = (starts - starts[0]) * MOST_PERIODS // (ends[-1] - starts[0] + 1)
    firsts = np.unique(slots, return_index=True)[1]
    middles = (starts[firsts] + np.maximum.reduceat(ends, firsts)) // 2
    return Periods(int(starts[0]), int(ends[-1]), middles.tolist(), np.add.reduceat(counts, firsts), strays)


def _without_strays(sizes: Floats, starts: list[int], ends: list[int]) -> list[int]:
    """One phone with a wrong clock must not squeeze the whole experiment into a sliver."""
    running = sizes.cumsum()
    first, last = running.searchsorted(running[-1] * np.array([STRAY_SHARE, 1 - STRAY_SHARE]))
    reach = 2 * (ends[last] - starts[first])
    return [i for i in np.flatnonzero(sizes).tolist() if starts[first] - reach <= starts[i] <= ends[last] + reach]
