"""Where time is cut into the periods within which a report compares ads, or the bandit with the holdout.

Joining two periods does no harm if traffic was divided alike in both, whatever the click rate did meanwhile. So
borders are kept where the division changed, near the start and the present, and at milestones.
"""

import numpy as np

from optimizer.arrays import Bools, Floats, Ints

# A milestone is passed each time the impressions grow by this factor.
MILESTONE_GROWTH = 1.25
FEW_IMPRESSIONS = 100
# What it costs to drop a border, next to the change in shares, which is between 0 and 2.
BORDER_COST, MILESTONE_COST = 0.03, 1.0
SILENCE_MS = 1000
# Ads that take turns within this time were shown at the same time.
MOMENT_MS, TAKING_TURNS = 2000, 0.25
# A change in shares, against those of the joined period. Two halves of 70 : 30 and 30 : 70 have about this much.
OWN_TURN = 0.04


def milestones(sizes: Floats) -> Bools:
    """The periods that end at a milestone. Later traffic does not move these ends, so a verdict can rest on them."""
    so_far = np.maximum(sizes.cumsum(), FEW_IMPRESSIONS) / FEW_IMPRESSIONS
    passed: Bools = np.diff(np.log(so_far) // np.log(MILESTONE_GROWTH), prepend=0) > 0
    return passed


def plan_periods(shown: Floats, starts: Ints, ends: Ints, most: int, least_size: float) -> Ints:
    """The first period of each run that is to become one. `shown` is impressions by period and ad."""
    first = np.arange(len(starts))
    while len(first) > 1:
        cost = _cost_of_joining(shown, starts[first], np.maximum.reduceat(ends, first), least_size)
        wanted = min(len(first) - most, len(first) // 3 + 1)
        cheap = cost <= (np.partition(cost, wanted - 1)[wanted - 1] if wanted > 0 else 0)
        if not cheap.any():
            break
        # Only every other border of a run goes in one round, since each join changes its neighbours' costs.
        place = np.arange(len(cheap))
        dropped = cheap & ((place - np.maximum.accumulate(np.where(cheap, -1, place))) % 2 == 1)
        kept = np.flatnonzero(np.append(True, ~dropped))
        first, shown = first[kept], np.add.reduceat(shown, kept)
    return first


def runs_of(first: Ints, periods: int) -> Ints:
    """For each period, the number of the run that `plan_periods` put it in."""
    return first.searchsorted(np.arange(periods), "right") - 1


def turns(shown: Floats, starts: Ints, ends: Ints, first: Ints) -> Ints:
    """For each period that is divided unlike the run that it joins: which ad's turn it was, from 1. Otherwise 0."""
    run, sizes = runs_of(first, len(shown)), shown.sum(1, keepdims=True)
    together = np.add.reduceat(shown, first)[run]
    excess = np.sqrt(shown / np.maximum(sizes, 1)) - np.sqrt(together / np.maximum(together.sum(1, keepdims=True), 1))
    by_chance = (together > 0).sum(1) / np.maximum(sizes[:, 0], 1)
    is_long = (np.maximum.reduceat(ends, first) - starts[first] > MOMENT_MS)[run]
    is_turn = is_long & (sizes[:, 0] >= FEW_IMPRESSIONS) & ((excess**2).sum(1) - by_chance > OWN_TURN)
    found: Ints = is_turn * (excess.argmax(1) + 1)
    return found


def _cost_of_joining(shown: Floats, starts: Ints, ends: Ints, least_size: float) -> Floats:
    """For each border. It is zero between periods that are too small or too short to compare ads in."""
    sizes = shown.sum(1)
    so_far, together = sizes.cumsum(), sizes[:-1] + sizes[1:]
    roots = np.sqrt(shown / np.maximum(sizes, 1)[:, None])
    ads, smaller = ((shown[:-1] + shown[1:]) > 0).sum(1), np.minimum(sizes[:-1], sizes[1:])
    by_chance = ads / np.maximum(smaller, 1)
    change = np.maximum((np.diff(roots, axis=0) ** 2).sum(1) - by_chance, 0)
    milestone = milestones(sizes)[:-1]
    weight = change + BORDER_COST * (together > least_size) + MILESTONE_COST * milestone * (so_far[:-1] > least_size)
    weight *= (ends[1:] - starts[:-1] > MOMENT_MS) | (change < TAKING_TURNS)
    distance = np.minimum(so_far[:-1], so_far[-1] - so_far[1:]) + FEW_IMPRESSIONS
    # A period that reached a stray timestamp in the future would swallow all traffic until then.
    early, late = so_far.searchsorted([0.1 * so_far[-1], 0.7 * so_far[-1]])
    silence = (starts[1:] - ends[:-1]) / (ends[late] - starts[early] + SILENCE_MS)
    cost: Floats = weight * together / distance + np.where(silence > 0.5, np.log1p(silence), 0)
    return cost
