"""How many of each bucket's clicks have arrived by now, learned from the delays seen so far."""

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.buckets import present_of
from optimizer.counts.history import DELAY_EDGES, History

# The first bin holds clicks that come with their impression, so it has arrived at any age.
LOWER_EDGES = np.append(-np.inf, DELAY_EDGES[:-1])[:, None]
BIN_WIDTHS = np.diff(DELAY_EDGES, prepend=0)[:, None]
LEAST_OBSERVABLE = 0.1


def arrived_share(history: History, now: int) -> Floats:
    """Shape (..., buckets)."""
    sizes = history.sizes
    age = _stream_time(history, sizes, now) - (history.starts + history.ends) / 2
    passed = np.clip((age - LOWER_EDGES) / BIN_WIDTHS, 0, 1)
    # A long delay can only have been seen on impressions that old.
    observable = np.maximum(passed @ sizes / max(sizes.sum(), 1), LEAST_OBSERVABLE)
    delays = history.delays / observable
    share: Floats = (delays @ passed + 1) / (delays.sum(-1, keepdims=True) + 1)
    return share


def _stream_time(history: History, sizes: Floats, now: int) -> int:
    """The clock, kept close to the newest impressions: in a backlog or a replay, later clicks are unread."""
    newest = history.ends[-2:]
    return int(min(max(now, present_of(sizes, history.ends)), 2 * newest[-1] - newest[0]))
