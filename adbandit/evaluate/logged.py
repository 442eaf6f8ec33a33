"""A log made ready for estimates: in time order, with each row's probability."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from optimizer.arrays import Bools, Floats, Ints
from optimizer.errors import AdbanditError
from optimizer.limits import MIN_TS
from producer.files import LogFile
from producer.files.table import counted

Method = Literal["replay", "weighting", "none"]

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
    valued: bool
    probabilities: Floats
    times: Ints
    holdout: Bools | None
    method: Method
    notices: list[str]

    def __len__(self) -> int:
        return len(self.arms)


def prepare(log: LogFile, valued: bool, rng: np.random.Generator) -> Logged:
    if valued and not log.has_value:
        raise AdbanditError("--reward value needs the clicks' values. Name their column with --value-column.")
    notices: list[str] = []
    arm_count = len(log.arms)
    rows, times = _in_order(log, rng, notices)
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
    return Logged(
        arm_count=arm_count,
        arms=arms,
        clicks=clicks,
        rewards=np.nan_to_num(log.column("value")[rows]) if valued else clicks.astype(np.float64),
        valued=valued,
        probabilities=probabilities,
        times=times,
        holdout=log.column("group")[rows] == 1 if "group" in log.roles else None,
        method=method,
        notices=notices,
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
