"""Which events come so late that an earlier copy may have been forgotten."""

from collections.abc import Callable

import numpy as np

from optimizer.arrays import Bools, Ints
from optimizer.errors import Unusable
from optimizer.experiments.durations import format_duration


def watermark_of(times: Ints, now_ms: int) -> int:
    """In seconds. The oldest of the times, so that one wrong timestamp cannot move it ahead."""
    oldest = int(times.min())
    return oldest // 1000 if oldest <= now_ms else 0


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
