"""The binary layout of all that Redis stores. The Lua scripts get their offsets from here.

Changing any of it changes the stored format.
"""

from enum import IntEnum

import numpy as np

from optimizer.events.visitors import CELL
from optimizer.experiments.experiment import UNCLAIMED

GROUP_BITS = 2
LOT_BITS = 5
# The owner of an event that names no experiment.
ANYONE = 0
# In place of the value of a click that was counted before values were remembered.
UNKNOWN_VALUE = -(2**63)

# All that is kept of an impression. Its clicks and conversions are credited to the same.
#   arm    the ad's code, and in the low GROUP_BITS its group
#   shown  epoch milliseconds, and in the low LOT_BITS the lot
VIEW = np.dtype([("arm", "<u4"), ("shown", "<u8"), ("cell", CELL)])


class Kind(IntEnum):
    IMPRESSIONS = 1
    # Takes back an impression that was summed as new, and turned out to be a copy.
    COPY = 2
    CLICK = 3
    CONVERSION = 4
    TOTALS = 5
    # Decisions that await their impressions, which `impressions` counts.
    DECIDED = 6


# What one row adds to the counts. `id` is the digest of the view's id, and `at` the time of a click or conversion.
AMOUNTS = np.dtype(
    [
        ("kind", "u1"),
        ("id", "<u8"),
        ("at", "<i8"),
        ("micros", "<i8"),
        ("impressions", "<i8"),
        ("clicks", "<i8"),
        ("conversions", "<i8"),
    ]
)
ROW = np.dtype([("amounts", AMOUNTS), ("view", VIEW)])


class Frame(IntEnum):
    """A journal is a run of frames: this byte, a length of four bytes, and that many more."""

    # From a worker: compressed rows, the names of their features' values, and events by what became of them.
    SUMS = 1
    # From the scripts: rows as they are.
    ROWS = 2
    # From the scripts: a `Fate` for each event that has no row.
    FATES = 3
    # Random bytes that end every append, by which a reader recognises its place.
    STAMP = 4


class Fate(IntEnum):
    DUPLICATE = 1
    # A duplicate that brought another value.
    CONFLICTING = 2
    WAITING = 3
    # These two end a wait.
    RELEASED = 4
    ORPHAN = 5
    # The worker counts these itself.
    REJECTED = 6
    TOO_OLD = 7
    SKIPPED = 8


class State(IntEnum):
    """What an entry in the table of ids stands for."""

    VIEW = 1
    # A view under an id for which a click or conversion has waited.
    AWAITED_VIEW = 2
    # No view yet, but something waits for one.
    AWAITED = 3
    # A click or conversion that waits for its view, and one that has found it.
    WAITING = 4
    JOINED = 5


# Starts every entry. `expiry` is in epoch seconds, and `owner` stands for the experiment.
HEADER = np.dtype([("state", "u1"), ("expiry", "<u4"), ("owner", "<u4")])
# An event's place in the file that it was replayed from, or zeros.
MARK = np.dtype([("source", "<u8"), ("seq", "<u4")])

# The events, as the commit script takes them. `key` tells the clicks and conversions of one view apart.
IMPRESSION = np.dtype([("id", "<u8"), ("header", HEADER), ("view", VIEW)])
OUTCOME = np.dtype([("id", "<u8"), ("header", HEADER), ("key", "<u8"), ("amounts", AMOUNTS)])


def offset_of(layout: np.dtype[np.void], path: str) -> int:
    """Where a field such as "header.owner" starts."""
    offset = 0
    for name in path.split("."):
        assert layout.fields is not None
        layout, start = layout.fields[name][:2]
        offset += start
    return offset


def owner_of(token: str) -> int:
    return ANYONE if token == UNCLAIMED.token else int(token[:8], 16)
