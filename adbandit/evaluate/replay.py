"""Runs a policy along a log. It learns only from the rows where it would have shown the same ad."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adbandit.evaluate.logged import Logged
from optimizer.arrays import Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.counts.history import Clicked, History, Shown
from optimizer.policies.base import Policy

# A batch is this part of the rows before it, so ten times the rows cost only some 80 more updates.
GROWTH = 0.03


class PolicyRun(NamedTuple):
    # For each row, the policy's chance of showing that row's ad.
    chances: Floats
    # The first row of each batch, and the policy's shares during it: (batches, arms).
    starts: Ints
    shares: Floats
    learned_from: int


def replay(policy: type[Policy], logged: Logged, rng: np.random.Generator) -> PolicyRun:
    """The policy's shares depend on earlier rows only.

    It learns from a row with probability share / (ads × logged probability). On a uniform log this is the
    replay method, and the policy lives through one impression for each `ads` rows.
    """
    arm_count = logged.arm_count
    history = History(arm_count) if policy.uses_history else None
    none = np.zeros(arm_count)
    evidence = Evidence(none, none, none, none, none, logged.valued, history)
    eligible = np.ones(arm_count, np.bool_)
    chances, served = np.empty(len(logged)), {}
    for rows, decisions in _batches(len(logged), arm_count):
        shares = policy(replace(evidence, now=int(logged.times[rows.start]))).shares(eligible, decisions)
        served[rows.start] = shares
        chances[rows] = chance = shares[logged.arms[rows]]
        kept = rng.random(len(chance)) * arm_count * logged.probabilities[rows] < chance
        evidence = _learn(evidence, logged, rows.start + np.flatnonzero(kept))
    return PolicyRun(chances, np.array(list(served)), np.array(list(served.values())), int(evidence.impressions.sum()))


def _batches(rows: int, arm_count: int) -> Iterator[tuple[slice, int]]:
    start = 0
    while start < rows:
        decisions = max(1, int(GROWTH * start / arm_count))
        yield slice(start, start + decisions * arm_count), decisions
        start += decisions * arm_count


def _learn(evidence: Evidence, logged: Logged, rows: Ints) -> Evidence:
    arms, times, clicks, rewards = (
        logged.arms[rows],
        logged.times[rows],
        logged.clicks[rows],
        logged.rewards[rows],
    )
    if evidence.history is not None:
        ones = np.ones(len(rows))
        # A log doesn't say when a click came, so it comes at once.
        clicked = Clicked(times[clicks], arms[clicks], ones[clicks], rewards[clicks], delay=0 * ones[clicks])
        evidence.history.add(Shown(times, arms, ones), clicked)
    return replace(
        evidence,
        impressions=evidence.impressions + np.bincount(arms, minlength=logged.arm_count),
        clicks=evidence.clicks + np.bincount(arms, clicks, logged.arm_count),
        reward=evidence.reward + np.bincount(arms, rewards, logged.arm_count),
        reward_squares=evidence.reward_squares + np.bincount(arms, rewards**2, logged.arm_count),
    )
