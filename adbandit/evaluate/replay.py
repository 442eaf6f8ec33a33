"""Runs a policy along a log. It learns only from the rows where it would have shown the same ad."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adbandit.evaluate.logged import Logged
from optimizer.arrays import Floats, Ints
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import evidence_of
from optimizer.policies.base import Policy

# Each batch is this fraction of the rows before it, so ten times the rows cost only about 80 more updates.
GROWTH = 0.03


class PolicyRun(NamedTuple):
    # For each row, the policy's chance of showing that row's ad.
    chances: Floats
    # The first row of each batch, and the policy's average shares during it: (batches, arms).
    starts: Ints
    shares: Floats
    learned_from: int


def replay(policy: type[Policy], logged: Logged, rng: np.random.Generator) -> PolicyRun:
    """The policy's shares depend on earlier rows only.

    It learns from a row with probability share / (ads × logged probability). On a uniform log this is the
    replay method, and the policy lives through one impression for each `ads` rows.
    """
    arm_count = logged.arm_count
    counts = Counts()
    counts.arrange(range(arm_count))
    counts.cells.name_values(logged.value_names)
    chances, served = np.empty(len(logged)), {}
    for rows, decisions in _batches(len(logged), arm_count):
        fitted = policy(evidence_of(counts, logged.reward, int(logged.times[rows.start])))
        shares, kinds = _shares_by_kind(fitted, logged, rows, decisions)
        served[rows.start] = np.bincount(kinds, minlength=len(shares)) @ shares / len(kinds)
        chances[rows] = chance = shares[kinds, logged.arms[rows]]
        kept = rng.random(len(chance)) * arm_count * logged.probabilities[rows] < chance
        counts.add(logged.facts(rows.start + np.flatnonzero(kept)))
    return PolicyRun(
        chances, np.array(list(served)), np.array(list(served.values())), int(counts.totals.impressions.sum())
    )


def _shares_by_kind(policy: Policy, logged: Logged, rows: slice, decisions: int) -> tuple[Floats, Ints]:
    """The policy's shares for each kind of visitor in these rows, and each row's kind."""
    cells, kinds = None, np.zeros(len(logged.arms[rows]), np.int64)
    if policy.uses_cells and logged.kinds is not None:
        present, kinds = np.unique(logged.kinds[rows], return_inverse=True)
        cells = logged.cells[present]
    eligible = np.ones((kinds.max() + 1, logged.arm_count), np.bool_)
    return policy.shares_for(eligible, decisions, cells), kinds


def _batches(rows: int, arm_count: int) -> Iterator[tuple[slice, int]]:
    start = 0
    while start < rows:
        decisions = max(1, int(GROWTH * start / arm_count))
        yield slice(start, start + decisions * arm_count), decisions
        start += decisions * arm_count
