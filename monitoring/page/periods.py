"""Regroups the stored buckets, which grow finer towards the present, into periods fit to draw."""

from typing import NamedTuple

import numpy as np

from monitoring.page.text import DAY_MS
from monitoring.report.report import Timeline
from optimizer.arrays import Floats, Ints

MOST_PERIODS = 60
# Round lengths keep the periods where they are while a live page grows.
STEPS_MS = [1000 * seconds for seconds in (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200)]
STEPS_MS += [DAY_MS * 2**doublings for doublings in range(17)]
HOUR_MS = 3_600_000
# Impressions at either end are strays if they are at most this share of all, yet would take up most of the axis.
STRAY_SHARE = 0.01


class Periods(NamedTuple):
    """Only those with traffic. `impressions` has a row for each, and a column for each arm."""

    starts: Ints
    ends: Ints
    impressions: Floats
    strays: int


def periods_by_time(timeline: Timeline) -> Periods:
    counts = np.array(timeline.impressions)
    starts, lasts = np.array(timeline.starts), np.array(timeline.ends) - 1
    kept = _without_strays(counts.sum(1), starts.tolist(), lasts.tolist())
    strays = round(counts.sum() - counts[kept].sum())
    counts, starts, lasts = counts[kept], starts[kept], lasts[kept]
    shortest = max((lasts[-1] - starts[0]) / MOST_PERIODS, _reporting_interval(starts, lasts))
    step = next((step for step in STEPS_MS if step >= shortest), STEPS_MS[-1])
    slots, firsts = np.unique(starts // step, return_index=True)
    ends = (np.maximum.reduceat(lasts, firsts) // step + 1) * step
    ends[:-1] = np.minimum(ends[:-1], slots[1:] * step)
    return Periods(slots * step, ends, np.add.reduceat(counts, firsts), strays)


def periods_by_impressions(timeline: Timeline) -> Periods:
    """For a file with no times. Starts and ends count impressions."""
    counts = np.array(timeline.impressions)
    counts = counts[counts.sum(1) > 0]
    ends = counts.sum(1).cumsum().astype(np.int64)
    starts = np.append(0, ends[:-1])
    firsts = np.unique(starts * MOST_PERIODS // ends[-1], return_index=True)[1]
    return Periods(starts[firsts], np.maximum.reduceat(ends, firsts), np.add.reduceat(counts, firsts), 0)


def _reporting_interval(starts: Ints, lasts: Ints) -> int:
    """A file of daily or hourly totals dates each at one instant, which stands for the whole day or hour."""
    times: Ints = np.append(starts, lasts) - starts[0]
    return next((interval for interval in (DAY_MS, HOUR_MS) if not (times % interval).any()), 0)


def _without_strays(sizes: Floats, starts: list[int], ends: list[int]) -> list[int]:
    """One phone with a wrong clock must not squeeze the whole experiment into a sliver."""
    running = sizes.cumsum()
    first, last = running.searchsorted(running[-1] * np.array([STRAY_SHARE, 1 - STRAY_SHARE]))
    reach = 2 * (ends[last] - starts[first])
    return [i for i in np.flatnonzero(sizes > 0).tolist() if starts[first] - reach <= starts[i] <= ends[last] + reach]
