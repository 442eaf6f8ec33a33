"""Counts per arm and per time bucket. A click is credited to the bucket of its impression."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from optimizer.model.buckets import FEWEST_IMPRESSIONS, MOST_BUCKETS, cut_new_buckets, plan_merge
from optimizer.model.evidence import Floats, Ints

# Upper edges of the click-delay histogram in milliseconds: two bins an octave, up to a year.
DELAY_EDGES = 2 ** (np.arange(8, 72) / 2)
COUNTS = ("impressions", "clicks", "reward")
PER_ARM = COUNTS
STORED = ("starts", "ends", "delays", *PER_ARM)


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
    """Bucket b covers `starts[b] <= ts < ends[b]`, oldest first. Counts have shape (*runs, buckets, arms)."""

    def __init__(self, arms: int, runs: tuple[int, ...] = ()) -> None:
        self.starts: Ints = np.zeros(0, np.int64)
        self.ends: Ints = np.zeros(0, np.int64)
        self.impressions: Floats = np.zeros((*runs, 0, arms))
        self.clicks: Floats = np.zeros((*runs, 0, arms))
        self.reward: Floats = np.zeros((*runs, 0, arms))
        self.delays: Floats = np.zeros((*runs, len(DELAY_EDGES)))

    def add(self, shown: Shown, clicked: Clicked) -> None:
        """Rows may come in any order. A click's impression comes in the same call or an earlier one."""
        if len(shown.at):
            self._add_impressions(shown)
        if len(clicked.shown_at) and len(self.starts):
            self._add_clicks(clicked)
        if len(self.starts) > MOST_BUCKETS:
            self._merge()

    def select(self, columns: Sequence[int] | Ints) -> Self:
        """A copy with these columns, where -1 stands for a new arm."""
        columns = np.asarray(columns, np.int64)
        arrays = self.to_arrays()
        for name in PER_ARM:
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
        np.add.at(self.impressions.reshape(-1), self._cells(shown.run, at, shown.arm), count)

    def _open(self, starts: Ints, ends: Ints) -> None:
        """Add empty buckets, but let the newest one grow first while it is too small."""
        if len(self.ends) and starts[0] >= self.ends[-1] and self._sizes(-1) < FEWEST_IMPRESSIONS:
            self.ends = np.append(self.ends[:-1], ends[0])
            starts, ends = starts[1:], ends[1:]
        if not len(starts):
            return
        order = np.argsort(np.append(self.starts, starts))
        self.starts, self.ends = np.append(self.starts, starts)[order], np.append(self.ends, ends)[order]
        for name in COUNTS:
            old = getattr(self, name)
            empty = np.zeros((*old.shape[:-2], len(starts), old.shape[-1]))
            setattr(self, name, np.concatenate((old, empty), -2).take(order, -2))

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
        return (run * buckets + bucket) * arms + np.asarray(arm, np.int64)

    def _sizes(self, buckets: int | slice) -> Floats:
        """Impressions per bucket. Simulator runs all have the same, so the first stands for them."""
        first_run = self.impressions[(0,) * (self.impressions.ndim - 2)]
        sizes: Floats = first_run[buckets].sum(-1)
        return sizes

    def _merge(self) -> None:
        first = plan_merge(self._sizes(slice(None)), self.starts, self.ends)
        self.starts, self.ends = self.starts[first], np.maximum.reduceat(self.ends, first)
        for name in COUNTS:
            setattr(self, name, np.ascontiguousarray(np.add.reduceat(getattr(self, name), first, -2)))
