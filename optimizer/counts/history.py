"""Counts per arm and per time bucket. A click is credited to the bucket of its impression."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Floats, Ints
from optimizer.counts.buckets import MOST_BUCKETS, cut_new_buckets, plan_merge
from optimizer.counts.facts import Facts

# Upper edges of the click-delay histogram in milliseconds: two bins an octave, up to a year.
DELAY_EDGES = 2 ** (np.arange(8, 72) / 2)
COUNTS = ("impressions", "exposure", "clicks", "reward")
STORED = ("starts", "ends", "delays", *COUNTS)
LEVELLING_ROUNDS = 4
# Levels are mostly noise until the square of their chi-square passes this.
CLEAR_SWING = 36
LEVEL_PRIOR = 10.0  # in clicks


class Shown(NamedTuple):
    """Impressions, a row each unless `count` says more. `arm` is a column; `run` is for the simulator."""

    at: Ints
    arm: Ints
    count: Floats  # type: ignore[assignment]
    run: Ints | int = 0


class Clicked(NamedTuple):
    """Clicks. `reward` is a row's summed value, and `delay` is in milliseconds, NaN where unknown."""

    shown_at: Ints
    arm: Ints
    count: Floats  # type: ignore[assignment]
    reward: Floats
    delay: Floats
    run: Ints | int = 0


class History:
    """Bucket b covers `starts[b] <= ts < ends[b]`, oldest first. Counts have shape (*runs, buckets, arms).

    `exposure` is `impressions` with each weighted by the overall click rate at its moment, relative to the rest
    of its bucket. It keeps arms comparable in a merged bucket, where one ran by day and another by night.
    """

    def __init__(self, arms: int, runs: tuple[int, ...] = ()) -> None:
        self.starts: Ints = np.zeros(0, np.int64)
        self.ends: Ints = np.zeros(0, np.int64)
        self.impressions: Floats = np.zeros((*runs, 0, arms))
        self.exposure: Floats = np.zeros((*runs, 0, arms))
        self.clicks: Floats = np.zeros((*runs, 0, arms))
        self.reward: Floats = np.zeros((*runs, 0, arms))
        self.delays: Floats = np.zeros((*runs, len(DELAY_EDGES)))

    @property
    def sizes(self) -> Floats:
        """Impressions per bucket. Simulator runs all have the same, so the first stands for them."""
        sizes: Floats = self.impressions[(0,) * (self.impressions.ndim - 2)].sum(-1)
        return sizes

    def add(self, shown: Shown, clicked: Clicked) -> None:
        """Rows may come in any order. A click's impression comes in the same call or an earlier one."""
        if len(shown.at):
            self._add_impressions(shown)
        if len(clicked.shown_at) and len(self.starts):
            self._add_clicks(clicked)
        if len(self.starts) > MOST_BUCKETS:
            self._merge()

    def add_facts(self, facts: Facts) -> None:
        shown, clicked = facts.only(facts.impressions != 0), facts.only((facts.clicks != 0) | (facts.micros != 0))
        self.add(
            Shown(shown.shown_at, shown.arm, shown.impressions.astype(np.float64)),
            Clicked(clicked.shown_at, clicked.arm, clicked.clicks.astype(np.float64), clicked.value, clicked.delay),
        )

    def merge(self, other: Self) -> None:
        bucket, arm = other.impressions.nonzero()
        at, unknown = other.starts[bucket], np.full(len(arm), np.nan)
        clicked = Clicked(at, arm, other.clicks[bucket, arm], other.reward[bucket, arm], unknown)
        self.add(Shown(at, arm, other.impressions[bucket, arm]), clicked)
        self.delays += other.delays

    def select(self, columns: Sequence[int] | Ints) -> Self:
        """A copy with these columns, where -1 stands for a new arm."""
        columns = np.asarray(columns, np.int64)
        arrays = self.to_arrays()
        for name in COUNTS:
            old = arrays[name]
            arrays[name] = np.zeros((*old.shape[:-1], len(columns)))
            arrays[name][..., columns >= 0] = old[..., columns[columns >= 0]]
        return self.from_arrays(arrays)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in STORED}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        history = cls(0)
        for name in STORED:
            setattr(history, name, np.array(arrays[name], getattr(history, name).dtype, order="C"))
        return history

    def _add_impressions(self, shown: Shown) -> None:
        at, count = np.asarray(shown.at, np.int64), np.asarray(shown.count, np.float64)
        outside = np.searchsorted(self.starts, at, "right") == np.searchsorted(self.ends, at, "right")
        if outside.any():
            runs = prod(self.delays.shape[:-1])
            self._open(*cut_new_buckets(at[outside], count[outside] / runs, self.starts))
        cells = self._cells(shown.run, at, shown.arm)
        np.add.at(self.impressions.reshape(-1), cells, count)
        np.add.at(self.exposure.reshape(-1), cells, count)

    def _open(self, starts: Ints, ends: Ints) -> None:
        out_of_order = len(self.starts) and starts[0] < self.starts[-1]
        order = np.argsort(np.append(self.starts, starts))
        self.starts, self.ends = np.append(self.starts, starts)[order], np.append(self.ends, ends)[order]
        empty = np.zeros((*self.clicks.shape[:-2], len(starts), self.clicks.shape[-1]))
        for name in COUNTS:
            counts = np.concatenate((getattr(self, name), empty), -2)
            setattr(self, name, counts.take(order, -2) if out_of_order else counts)

    def _add_clicks(self, clicked: Clicked) -> None:
        cells = self._cells(clicked.run, clicked.shown_at, clicked.arm)
        count = np.asarray(clicked.count, np.float64)
        np.add.at(self.clicks.reshape(-1), cells, count)
        np.add.at(self.reward.reshape(-1), cells, np.asarray(clicked.reward, np.float64))
        bins = np.searchsorted(DELAY_EDGES[:-1], clicked.delay) + clicked.run * len(DELAY_EDGES)
        np.add.at(self.delays.reshape(-1), bins, np.where(np.isnan(clicked.delay), 0, count))

    def _cells(self, run: Ints | int, at: Ints, arm: Ints) -> Ints:
        """Positions in a flattened array of counts."""
        buckets, arms = self.impressions.shape[-2:]
        bucket = np.searchsorted(self.starts[1:], at, "right")
        cells: Ints = (run * buckets + bucket) * arms + np.asarray(arm, np.int64)
        return cells

    def _merge(self) -> None:
        first = plan_merge(self.sizes, self.starts, self.ends)
        group = np.searchsorted(first, np.arange(len(self.starts)), "right") - 1
        members = np.asarray(group == np.arange(len(first))[:, None], np.float64)
        self.exposure = _levelled(self.exposure, self.clicks, members)
        self.starts, self.ends = self.starts[first], np.maximum.reduceat(self.ends, first)
        for name in COUNTS:
            setattr(self, name, members @ getattr(self, name))


def _levelled(exposure: Floats, clicks: Floats, members: Floats) -> Floats:
    """Weight each bucket by its overall click rate, judged arm by arm against the others of its group."""
    together = members.T @ members
    group_clicks, bucket_clicks = members @ clicks, clicks.sum(-1)
    weighted = exposure
    for _ in range(LEVELLING_ROUNDS):
        rates = members.T @ (group_clicks / np.maximum(members @ weighted, 1e-9))
        expected = np.vecdot(exposure, rates) + 1
        excess = bucket_clicks + 1 - expected
        surprise = (excess**2 / expected) @ together
        level = 1 + excess / (expected + LEVEL_PRIOR) * surprise**2 / (surprise**2 + CLEAR_SWING)
        weighted = exposure * level[..., None]
    sizes = exposure.sum(-1)
    scale = (sizes @ together) / np.maximum((sizes * level) @ together, 1e-9)
    levelled: Floats = weighted * scale[..., None]
    return levelled
