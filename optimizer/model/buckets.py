"""Where time is cut into buckets: finely for recent traffic, coarsely for old.

Width and age are measured in impressions, so that one rule suits a visitor a minute and 100,000 a second.
"""

import numpy as np

from optimizer.model.evidence import Floats, Ints

MOST_BUCKETS = 100
# Merging copies every count, so it makes room for several batches at once.
BUCKETS_AFTER_MERGE = 88
# A bucket compares arms with each other, which takes more than a few impressions.
FEWEST_IMPRESSIONS = 50


def cut_new_buckets(at: Ints, count: Floats, starts: Ints) -> tuple[Ints, Ints]:
    """Starts and ends of buckets for rows that lie outside the existing ones, which begin at `starts`."""
    order = np.argsort(at, kind="stable")
    at, count = at[order], count[order]
    before = count.cumsum() - count
    size = max(FEWEST_IMPRESSIONS, 2 * np.sqrt(len(at)), count.sum() / 1000)
    instants = np.flatnonzero(_changes(at))
    piece = before[instants] // size + np.searchsorted(starts, at[instants])
    first = instants[_changes(piece)]
    return at[first], np.append(at[first[1:] - 1], at[-1]) + 1


def plan_merge(sizes: Floats, starts: Ints, ends: Ints) -> Ints:
    """The index of the first bucket of each group that is to become one."""
    first = np.arange(len(sizes))
    while len(first) > BUCKETS_AFTER_MERGE:
        last = np.append(first[1:], len(sizes)) - 1
        cost = _merge_cost(np.add.reduceat(sizes, first), starts[first], ends[last])
        cheapest = np.argsort(cost)[: min(len(first) - BUCKETS_AFTER_MERGE, len(first) // 4)]
        # Of two cheap pairs that share a bucket, only the first may merge in this round.
        taken: set[int] = set()
        for pair in cheapest.tolist():
            if pair - 1 not in taken and pair + 1 not in taken:
                taken.add(pair)
        first = np.delete(first, [pair + 1 for pair in taken])
    return first


def _merge_cost(sizes: Floats, starts: Ints, ends: Ints) -> Floats:
    """For each pair of neighbours: their width over their age, and a surcharge for bridging a silence."""
    age = sizes.sum() - sizes.cumsum()[1:]
    silence = (starts[1:] - ends[:-1]) / (ends[-1] - ends[:-1])
    cost: Floats = (sizes[:-1] + sizes[1:]) / (age + 20 * FEWEST_IMPRESSIONS) + silence**2
    return cost


def _changes(values: Ints | Floats) -> np.ndarray:
    return np.concatenate(([True], values[1:] != values[:-1]))
