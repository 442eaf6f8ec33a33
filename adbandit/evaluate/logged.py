"""A log made ready for estimates: in time order, with each row's probability."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from adbandit.evaluate.visitors import kinds_of, users_of
from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.facts import MICROS, Facts
from optimizer.errors import AdbanditError
from optimizer.events.contexts import ValueNames
from optimizer.events.visitors import CELL, LOTS
from optimizer.experiments.experiment import Reward
from optimizer.limits import MIN_TS
from producer.files import LogFile
from producer.files.table import counted

Method = Literal["replay", "weighting", "none"]

REWARD_ROLES = {"click": "click", "conversion": "conversions", "value": "value"}
# A smaller chance is a rounded zero, and its weight would overflow.
LEAST_PROBABILITY = 1e-12
# How often a truly uniform log fails the test of evenness.
FALSE_ALARMS = 0.001


@dataclass(frozen=True)
class Logged:
    arm_count: int
    arms: Ints
    clicks: Bools
    rewards: Floats
    reward: Reward
    probabilities: Floats
    times: Ints
    holdout: Bools | None
    method: Method
    notices: list[str]
    conversions: Ints | None = None
    # A number for each row's user.
    users: Ints | None = None
    # Each row's kind of visitor, as an index into `cells`.
    kinds: Ints | None = None
    cells: NDArray[np.void] = field(default_factory=lambda: np.zeros(1, CELL))
    value_names: ValueNames = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.arms)

    def facts(self, rows: Ints) -> Facts:
        """These rows' impressions, and then their outcomes. A log doesn't say when those came, so they come at once."""
        earning = rows[self.clicks[rows] | (self.rewards[rows] != 0)]
        both = np.append(rows, earning)
        shown = np.arange(len(both)) < len(rows)
        value = self.rewards[both] * ~shown * (self.reward == "value")
        return Facts.of(
            self.arms[both],
            self.times[both],
            lot=(both if self.users is None else self.users[both]) % LOTS,
            cell=self.cells[0 if self.kinds is None else self.kinds[both]],
            impressions=shown,
            clicks=self.clicks[both] & ~shown,
            conversions=0 if self.conversions is None else self.conversions[both] * ~shown,
            micros=np.rint(value * MICROS),
            squares=value**2,
            delay=np.where(shown, np.nan, 0),
        )


def prepare(log: LogFile, reward: Reward, rng: np.random.Generator) -> Logged:
    role = REWARD_ROLES[reward]
    if role not in log.roles:
        raise AdbanditError(f"--reward {reward} needs the {role} of each row. Name that column with --{role}-column.")
    notices: list[str] = []
    arm_count = len(log.arms)
    rows, times = _in_order(log, rng, notices)
    if "sticky" in log.roles:
        drawn = log.column("sticky")[rows] != 1
        if not drawn.any():
            raise AdbanditError("Every row repeats a sticky ad, so the log holds no draw to learn from.")
        notices.append(
            f"Left out {counted(int((~drawn).sum()), 'repeat')} of a sticky ad: those were not drawn afresh."
        )
        rows, times = rows[drawn], times[drawn]
    probabilities = log.column("probability")[rows] if "probability" in log.roles else None
    if probabilities is not None and not (known := probabilities >= LEAST_PROBABILITY).all():
        if not known.any():
            raise AdbanditError("Every probability is 0 or blank. For a uniform log, pass --probability-column none.")
        notices.append(f"Left out {counted(int((~known).sum()), 'row')} with a blank or zero probability.")
        rows, times, probabilities = rows[known], times[known], probabilities[known]
    arms, clicks = log.column("arm")[rows], log.column("click")[rows]
    method: Method
    if probabilities is None:
        method = "replay" if _is_even(arms, arm_count) else "none"
        probabilities = np.full(len(rows), 1 / arm_count)
    else:
        method = "replay" if np.allclose(probabilities, 1 / arm_count, rtol=0.02) else "weighting"
    kinds, cells, value_names = kinds_of(log)
    return Logged(
        arm_count=arm_count,
        arms=arms,
        clicks=clicks,
        rewards=np.nan_to_num(log.column(role)[rows].astype(np.float64)),
        reward=reward,
        probabilities=probabilities,
        times=times,
        holdout=log.column("group")[rows] == 1 if "group" in log.roles else None,
        method=method,
        notices=notices,
        conversions=log.column("conversions")[rows].astype(np.int64) if "conversions" in log.roles else None,
        users=users_of(log)[rows] if "user" in log.roles else None,
        kinds=None if kinds is None else kinds[rows],
        cells=cells,
        value_names=value_names,
    )


def _in_order(log: LogFile, rng: np.random.Generator, notices: list[str]) -> tuple[Ints, Ints]:
    """Row numbers, oldest first, and their times. With no times, rows are a second apart."""
    rows, times = np.arange(log.rows), np.zeros(log.rows)
    if "time" in log.roles:
        times = log.column("time")
        dated = np.flatnonzero(~np.isnan(times))
        if len(dated) < log.rows:
            times = np.interp(rows, dated, times[dated])
        rows = np.argsort(times, kind="stable")
    moments = int(np.count_nonzero(np.diff(times[rows]))) + 1
    # A policy that met rows sorted by ad or by click would take the sorting for a trend.
    if any(_is_grouped(log.column(role)[rows], moments) for role in ("arm", "click")):
        rows = np.lexsort((rng.random(log.rows), times))
        notices.append("The rows are sorted by ad or by click, so those with no time between them are shuffled.")
    return rows, times[rows].astype(np.int64) if "time" in log.roles else MIN_TS + 1000 * np.arange(log.rows)


def _is_grouped(cells: Ints | Bools, moments: int) -> bool:
    """Whether equal cells come in one run for each moment, far more than chance would have it."""
    shares = np.bincount(cells) / len(cells)
    runs, by_chance = np.count_nonzero(cells[1:] != cells[:-1]) + 1, len(cells) * (1 - shares @ shares)
    return bool(runs <= moments * len(shares) and 4 * runs < by_chance and 4 * moments < len(cells))


def _is_even(arms: Ints, arm_count: int) -> bool:
    """Chi-square tests that the ads were shown equally often: in all, and in each stretch of the log."""
    for stretches in (1, int(np.clip(len(arms) // (20 * arm_count), 1, 10))):
        counts = np.array([np.bincount(part, minlength=arm_count) for part in np.array_split(arms, stretches)])
        expected = counts.mean(axis=1, keepdims=True)
        statistic = ((counts - expected) ** 2 / expected).sum()
        if arm_count > 1 and chdtrc(stretches * (arm_count - 1), statistic) < FALSE_ALARMS / 2:
            return False
    return True
