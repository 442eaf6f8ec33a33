"""Which events come so late that an earlier copy may have been forgotten."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from optimizer.arrays import Bools, Ints
from optimizer.counts.packing import Array
from optimizer.errors import Unusable
from optimizer.experiments.durations import format_duration
from optimizer.experiments.experiment import Experiment
from optimizer.stream.ports import Records
from optimizer.worker.cursor import Cursor


def watermark_of(times: Ints, now_ms: int) -> int:
    """In seconds. The oldest of the times, so that one wrong timestamp cannot move it ahead."""
    oldest = int(times.min())
    return oldest // 1000 if oldest <= now_ms else 0


def lifetimes_of(experiments: Sequence[Experiment], claimants: Collection[Experiment], remembers_from: int) -> Ints:
    """Three rows: each experiment's time of creation, its horizon, and the time from which its ids are remembered.

    The last experiment stands for the events that name none, which may be for any of the `claimants`.
    """
    rows = [(e.created_at, e.horizon_ms, max(e.remembers_from, remembers_from)) for e in experiments]
    if claimants:
        rows[-1] = max(e.created_at for e in claimants), max(e.horizon_ms for e in claimants), rows[-1][2]
    return np.array(rows, np.int64).T


def may_be_forgotten(
    origins: Array, times: Ints, lifetimes: Ints, parts: Sequence[tuple[Cursor, Records]], now_ms: int
) -> Bools:
    """`lifetimes` has a column for each event. A file's records are told apart by their marks, and never too old."""
    _, horizons, remembers_from = lifetimes
    limits = [(max(c.watermark, watermark_of(records.times, now_ms)) * 1000, c.settled) for c, records in parts]
    watermarks, settled = np.array(limits, np.int64).reshape(-1, 2).T.take(origins["partition"], 1)
    forgotten = (times + horizons < watermarks) | (times < remembers_from)
    old: Bools = forgotten & (origins["offset"] >= settled) & (origins["mark"]["source"] == 0)
    return old


def with_known_views(ids: Ints, old: Bools, is_outcome: Bools, remembers: Callable[[bytes], list[bool]]) -> Bools:
    """A click from a wrong clock still counts: while its view is remembered, so is any earlier copy of it."""
    known = np.zeros_like(old)
    if (asked := old & is_outcome).any():
        known[asked] = np.isin(ids[asked], ids[~old & ~is_outcome]) | remembers(ids[asked].tobytes())
    return known


def too_old(horizon_ms: int) -> Unusable:
    return Unusable(
        "too_old",
        f"It is from before the ids that are remembered (for {format_duration(horizon_ms)} at most), "
        "so it may be a copy of an event that was counted",
    )
