"""Where time is cut into buckets: finely for recent traffic, coarsely for old.

Width and age are measured in impressions, so that one rule suits a visitor a minute and 100,000 a second.
Buckets avoid spanning a silence: one that reached a stray timestamp in the future would swallow all until then.
"""

import numpy as np

from optimizer.arrays import Bools, Floats, Ints

MOST_BUCKETS = 64
# Merging copies every count, so it makes room for several batches at once.
BUCKETS_AFTER_MERGE = 56
# A bucket compares arms with each other, which takes more than a few impressions.
FEW_IMPRESSIONS = 50
SILENCE_MS = 1000
# Levels are fitted in rounds until they move by less than SETTLED. That is slow where the ads took turns.
MOST_ROUNDS, SETTLED = 12, 0.015
# Differences between buckets count in full only once the square of their chi-square is well past this.
CLEAR_SWING = 36


def cut_new_buckets(at: Ints, count: Floats, starts: Ints) -> tuple[Ints, Ints]:
    """Starts and ends of buckets for rows that lie outside the existing ones, which begin at `starts`."""
    if at.min() == at.max():
        return at[:1], at[:1] + 1
    order = np.argsort(at, kind="stable")
    at, count = at[order], count[order]
    size = max(FEW_IMPRESSIONS, 2 * np.sqrt(len(at)), count.sum() / 1000)
    distinct = _changes(at)
    at, before = at[distinct], (count.cumsum() - count)[distinct]
    cuts = _changes(before // size + np.searchsorted(starts, at))
    gaps = np.diff(at)
    longest = np.argsort(gaps)[-BUCKETS_AFTER_MERGE:]
    cuts[longest[gaps[longest] > SILENCE_MS] + 1] = True
    return at[cuts], at[np.roll(cuts, -1)] + 1


def plan_merge(sizes: Floats, starts: Ints, ends: Ints, present: int) -> Ints:
    """The index of the first bucket of each group that is to become one. `present` is where traffic arrives now."""
    first = np.arange(len(sizes))
    while len(first) > BUCKETS_AFTER_MERGE:
        last = np.append(first[1:], len(sizes)) - 1
        cost = _merge_cost(np.add.reduceat(sizes, first), starts[first], ends[last], present)
        cheapest = np.argsort(cost)[: min(len(first) - BUCKETS_AFTER_MERGE, len(first) // 4)]
        # Of two cheap pairs that share a bucket, only the cheaper merges in this round.
        taken: set[int] = set()
        for pair in cheapest.tolist():
            if pair - 1 not in taken and pair + 1 not in taken:
                taken.add(pair)
        first = np.delete(first, [pair + 1 for pair in taken])
    return first


def plan_overlay(starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """For buckets that may overlap: the group of each, and starts and ends for the groups that do not overlap."""
    middles = (starts + ends - 1) // 2
    order = np.argsort(middles, kind="stable")
    starts, ends, middles = starts[order], ends[order], middles[order]
    first = [0]
    while (following := int(middles.searchsorted(ends[first[-1]]))) < len(middles):
        first.append(following)
    group = np.empty_like(order)
    group[order] = np.searchsorted(first, np.arange(len(order)), "right") - 1
    starts, ends = np.minimum.reduceat(starts, first), np.maximum.reduceat(ends, first)
    # Neighbours that overlap meet halfway, but each keeps the middles of its own buckets.
    later = np.array(first[1:], np.int64)
    border = np.clip((ends[:-1] + starts[1:]) // 2, middles[later - 1] + 1, middles[later])
    starts[1:], ends[:-1] = np.maximum(starts[1:], border), np.minimum(ends[:-1], border)
    return group, starts, ends


def levelled(exposure: Floats, clicks: Floats, members: Floats, prior_clicks: float) -> Floats:
    """Weight each bucket by its overall click rate, judged ad by ad against the other buckets of its group.

    `members` has a row for each group, with a 1 for each of its buckets. A group keeps its total exposure.
    A bucket's weight is held towards 1 as if it had `prior_clicks` more clicks at the group's rate.
    """
    together = members.T @ members
    group_clicks, bucket_clicks = members @ clicks, clicks.sum(-1)
    weighted, level = exposure, np.ones_like(bucket_clicks)
    for _ in range(MOST_ROUNDS):
        rates = members.T @ (group_clicks / np.maximum(members @ weighted, 1e-9))
        expected = np.vecdot(exposure, rates) + 1
        excess = bucket_clicks + 1 - expected
        surprise = (excess**2 / expected) @ together
        before, level = level, 1 + excess / (expected + prior_clicks) * surprise**2 / (surprise**2 + CLEAR_SWING)
        weighted = exposure * level[..., None]
        if np.abs(level - before).max(-1).mean() < SETTLED:
            break
    sizes = exposure.sum(-1)
    scale = (sizes @ together) / np.maximum((sizes * level) @ together, 1e-9)
    fair: Floats = weighted * scale[..., None]
    return fair


def _merge_cost(sizes: Floats, starts: Ints, ends: Ints, present: int) -> Floats:
    """For each pair of neighbours: their width over their age, and a surcharge for spanning a recent silence."""
    age = np.abs(sizes[starts <= present].sum() - sizes.cumsum()[1:])
    silence = starts[1:] - ends[:-1]
    since, until = np.abs(present - ends[:-1]), np.abs(starts[1:] - present)
    elapsed = np.maximum(since, until) + SILENCE_MS
    cost: Floats = (sizes[:-1] + sizes[1:]) / (age + 40 * FEW_IMPRESSIONS) + (silence / elapsed) ** 4
    return cost


def _changes(values: Ints | Floats) -> Bools:
    return np.concatenate(([True], values[1:] != values[:-1]))
