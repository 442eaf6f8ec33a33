"""Counts for each ad and time bucket. A click or conversion is credited to the bucket of its impression."""

from math import prod
from typing import Self

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.buckets import MOST_BUCKETS, cut_new_buckets, levelled, plan_merge, plan_overlay
from optimizer.counts.facts import Arrays, Facts, with_columns

# Upper edges of the delay histograms in milliseconds: two bins an octave, up to a year.
DELAY_EDGES = 2 ** (np.arange(8, 72) / 2)
COUNTS = ("impressions", "exposure", "clicks", "conversions", "reward")
STORED = ("starts", "ends", "delays", "worth", *COUNTS)
# In clicks. Buckets are merged again and again, and noise in their levels would add up.
LEVEL_PRIOR = 10.0


class History:
    """Bucket b covers `starts[b] <= ts < ends[b]`, oldest first. Counts have shape (*runs, buckets, arms).

    `reward` is the value of clicks and conversions together. `exposure` is `impressions` with each weighted by
    the overall click rate at its moment, relative to the rest of its bucket. It keeps ads comparable in a merged
    bucket, where one ran by day and another by night.

    Only the simulator has `runs`. Its facts number the ads of all runs in one row: run × arms + arm.
    """

    def __init__(self, arms: int, runs: tuple[int, ...] = ()) -> None:
        self.starts: Ints = np.zeros(0, np.int64)
        self.ends: Ints = np.zeros(0, np.int64)
        self.impressions, self.exposure, self.clicks, self.conversions, self.reward = np.zeros((5, *runs, 0, arms))
        # For clicks and then for conversions: how many came after each delay, and their total value.
        self.delays: Floats = np.zeros((*runs, 2, len(DELAY_EDGES)))
        self.worth: Floats = np.zeros((*runs, 2))

    @property
    def sizes(self) -> Floats:
        """Impressions in each bucket. Simulator runs all have the same, so the first stands for them."""
        sizes: Floats = np.maximum(self.impressions[(0,) * (self.impressions.ndim - 2)].sum(-1), 0)
        return sizes

    def add(self, facts: Facts) -> None:
        """Rows may come in any order. A click's impression comes in the same call or an earlier one."""
        shown = facts.impressions.nonzero()[0]
        if len(shown):
            self._add_impressions(facts.shown_at[shown], facts.arm[shown], facts.impressions[shown].astype(np.float64))
        earning = ((facts.clicks != 0) | (facts.conversions != 0) | (facts.micros != 0)).nonzero()[0]
        if len(earning) and len(self.starts):
            self._add_rewards(facts, earning)
        if len(self.starts) > MOST_BUCKETS:
            self._thin_out(present=int(np.median(facts.shown_at[shown])))

    def merge(self, other: Self) -> None:
        """Shards cut the same time at different edges, so each bucket joins those that it mostly overlaps."""
        starts, ends = np.append(self.starts, other.starts), np.append(self.ends, other.ends)
        self.delays += other.delays
        self.worth += other.worth
        if not len(other.starts):
            return
        group, self.starts, self.ends = plan_overlay(starts, ends)
        for name in COUNTS:
            setattr(self, name, np.concatenate((getattr(self, name), getattr(other, name)), -2))
        self._add_up(group)
        if len(self.starts) > MOST_BUCKETS:
            self._thin_out(present=int(self.ends[-1]))

    def select(self, columns: Ints) -> Self:
        columns = np.asarray(columns, np.int64)
        selected = {name: with_columns(getattr(self, name), columns) for name in COUNTS}
        return self.from_arrays({**self.to_arrays(), **selected})

    def to_arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in STORED}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        history = cls(0)
        for name in STORED:
            setattr(history, name, np.array(arrays[name], getattr(history, name).dtype, order="C"))
        return history

    def _add_impressions(self, at: Ints, column: Ints, count: Floats) -> None:
        outside = self.starts.searchsorted(at, "right") == self.ends.searchsorted(at, "right")
        if outside.any():
            runs = prod(self.worth.shape[:-1])
            self._open(*cut_new_buckets(at[outside], np.abs(count[outside]) / runs, self.starts))
        places = self._places(at, column)
        np.add.at(self.impressions.reshape(-1), places, count)
        np.add.at(self.exposure.reshape(-1), places, count)

    def _open(self, starts: Ints, ends: Ints) -> None:
        out_of_order = len(self.starts) and starts[0] < self.starts[-1]
        order = np.argsort(np.append(self.starts, starts))
        self.starts, self.ends = np.append(self.starts, starts)[order], np.append(self.ends, ends)[order]
        empty = np.zeros((*self.clicks.shape[:-2], len(starts), self.clicks.shape[-1]))
        for name in COUNTS:
            counts = np.concatenate((getattr(self, name), empty), -2)
            setattr(self, name, counts.take(order, -2) if out_of_order else counts)

    def _add_rewards(self, facts: Facts, rows: Ints) -> None:
        column, delay, value = facts.arm[rows], facts.delay[rows], facts.value[rows]
        clicks, conversions = facts.clicks[rows].astype(np.float64), facts.conversions[rows].astype(np.float64)
        places = self._places(facts.shown_at[rows], column)
        for counts, amounts in ((self.clicks, clicks), (self.conversions, conversions), (self.reward, value)):
            np.add.at(counts.reshape(-1), places, amounts)
        # A row with a value and no click is a conversion or its refund.
        kind = 2 * (column // self.clicks.shape[-1]) + ((conversions != 0) | (clicks == 0))
        np.add.at(self.worth.reshape(-1), kind, value)
        bins = kind * len(DELAY_EDGES) + DELAY_EDGES[:-1].searchsorted(delay)
        np.add.at(self.delays.reshape(-1), bins, np.where(np.isnan(delay), 0, clicks + conversions))

    def _places(self, at: Ints, column: Ints) -> Ints:
        """Positions in a flattened array of counts."""
        buckets, arms = self.impressions.shape[-2:]
        run, arm = np.divmod(column, arms)
        places: Ints = (run * buckets + self.starts[1:].searchsorted(at, "right")) * arms + arm
        return places

    def _thin_out(self, present: int) -> None:
        first = plan_merge(self.sizes, self.starts, self.ends, present)
        group = first.searchsorted(np.arange(len(self.starts)), "right") - 1
        self.starts, self.ends = self.starts[first], np.maximum.reduceat(self.ends, first)
        self._add_up(group)

    def _add_up(self, group: Ints) -> None:
        """Sum the rows of counts into the buckets that `group` names for them."""
        members = np.asarray(group == np.arange(len(self.starts))[:, None], np.float64)
        hits = np.maximum(self.clicks + self.conversions, 0)
        self.exposure = levelled(np.maximum(self.exposure, 0), hits, members, LEVEL_PRIOR)
        for name in COUNTS:
            setattr(self, name, members @ getattr(self, name))
