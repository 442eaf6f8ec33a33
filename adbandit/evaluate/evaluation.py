"""Judges policies and fixed ads on one log, and ranks those that the log can speak for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct
from scipy.special import ndtri

from adbandit.evaluate.estimates import (
    TAIL,
    Background,
    Estimate,
    Sums,
    estimate,
    no_estimate,
    sums_by_arm,
)
from adbandit.evaluate.logged import Logged, Method, prepare
from adbandit.evaluate.replay import PolicyRun, replay
from optimizer.arrays import Bools, Floats
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import Reward
from optimizer.policies import POLICIES
from producer.files import FileOptions, LogFile, Matrix, read_file

# `greedy` stays with its first lucky ad, so one run of it says little.
DEFAULT_POLICIES = [name for name in POLICIES if name != "greedy"]
UNEVEN = "the ads were not shown evenly, and no probabilities were logged"


class Result(Struct, kw_only=True):
    """`low` and `high` are the 95% interval of `snips`. `arm` is set for a fixed ad."""

    policy: str
    arm: str | None = None
    ips: float | None
    snips: float | None
    low: float | None
    high: float | None
    effective_samples: float
    reliable: bool
    reason: str | None
    rank: int | None = None
    learned_from: int | None = None
    holdout_only: bool = False


class Evaluation(Struct):
    description: str
    notices: list[str]
    method: Method
    reward: str
    impressions: int
    clicks: int
    logged: float
    results: list[Result]


def evaluate_file(
    path: Path, options: FileOptions, policies: Sequence[str], reward: Reward = "click", seed: int = 0
) -> Evaluation:
    for name in policies:
        if name not in POLICIES:
            raise AdbanditError(f"There is no policy {name!r}. Choose from {', '.join(POLICIES)}.")
    log = read_file(path, options)
    if not isinstance(log, LogFile):
        instead = "`adbandit demo` or `adbandit simulate`" if isinstance(log, Matrix) else "`adbandit simulate`"
        raise AdbanditError(
            f"{path}: {log.description} `evaluate` needs a log with a row per impression (--shape log). "
            f"To compare policies on this file, use {instead}."
        )
    logged = prepare(log, reward, np.random.default_rng(seed))
    results = judge(logged, log.arms, list(dict.fromkeys(policies)) or DEFAULT_POLICIES, seed)
    return Evaluation(
        description=log.description,
        notices=log.notices + logged.notices,
        method=logged.method,
        reward=reward,
        impressions=len(logged),
        clicks=int(logged.clicks.sum()),
        logged=float(logged.rewards.mean()),
        results=results,
    )


def judge(logged: Logged, arms: Sequence[str], policies: Sequence[str], seed: int) -> list[Result]:
    """The policies in the order given, then each fixed ad."""
    if logged.method == "none":
        nothing = [no_estimate(UNEVEN)]
        return [_result(name, nothing) for name in policies] + [_fixed(arm, nothing) for arm in arms]
    samples = [_Sample(logged, np.ones(len(logged), np.bool_))]
    if logged.holdout is not None and logged.holdout.any():
        samples.append(_Sample(logged, logged.holdout))
    results = []
    for name in policies:
        run = replay(POLICIES[name], logged, np.random.default_rng([seed, 1]))
        results.append(_result(name, [sample.policy(run) for sample in samples]))
        results[-1].learned_from = run.learned_from
    results += map(_fixed, arms, zip(*(sample.fixed_ads() for sample in samples), strict=True), strict=True)
    _rank([result for result in results if result.reliable])
    return results


def _rank(results: list[Result]) -> None:
    """Ranks them only if the log tells at least two of them apart. Otherwise any order would be noise."""
    if len(results) < 2:
        return
    low, middle, high = np.array([(one.low, one.snips, one.high) for one in results], np.float64).T
    # Among many equal ads, two intervals would fail to overlap by chance, so the more ads the wider they are made.
    stretch = ndtri(TAIL / len(results)) / ndtri(TAIL)
    if (middle - stretch * (middle - low)).max() > (middle + stretch * (high - middle)).min():
        for rank, at in enumerate(np.argsort(-middle, kind="stable"), 1):
            results[at].rank = rank


class _Sample:
    """The rows that an estimate rests on: all of them, or the holdout."""

    def __init__(self, logged: Logged, rows: Bools) -> None:
        self._logged, self._rows = logged, rows
        self._weights, self._rewards = 1 / logged.probabilities[rows], logged.rewards[rows]
        total = abs(logged.rewards).sum()
        click_value = float(logged.rewards @ logged.rewards / total) if total else 0.0
        click_rate = np.count_nonzero(logged.rewards) / len(logged)
        self._background = Background(len(self._weights), click_rate, None if logged.reward == "click" else click_value)

    def policy(self, run: PolicyRun) -> Estimate:
        wanted = np.add.reduceat(self._rows, run.starts, dtype=np.float64) @ run.shares
        return estimate(self._sums(run.chances[self._rows] * self._weights), wanted, self._background)

    def fixed_ads(self) -> list[Estimate]:
        sums, wanted = self._sums(self._weights), np.array([float(self._background.rows)])
        return [estimate(sums.of_arm(arm), wanted, self._background) for arm in range(len(sums.w))]

    def _sums(self, weights: Floats) -> Sums:
        logged = self._logged
        users = None if logged.users is None else logged.users[self._rows]
        return sums_by_arm(weights, self._rewards, logged.arms[self._rows], logged.arm_count, users)


def _result(policy: str, estimates: Sequence[Estimate]) -> Result:
    """Of the estimates from the whole log and from the holdout, takes the reliable one with more samples."""
    sound = [one for one in estimates if one.reason is None]
    chosen = max(sound, key=lambda one: one.effective_samples, default=estimates[0])
    return Result(policy=policy, reliable=bool(sound), holdout_only=chosen is not estimates[0], **chosen._asdict())


def _fixed(arm: str, estimates: Sequence[Estimate]) -> Result:
    result = _result(f"always {arm}", estimates)
    result.arm = arm
    return result
