"""The rewarded events bucket by bucket, and how many of them can have arrived by now."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.counts.history import DELAY_EDGES, History

# A clock may be this far ahead without being wrong.
CLOCK_SKEW_MS = 60_000
# The first bin holds events that come with their impression, so it has arrived at any age.
LOWER_EDGES = np.append(-np.inf, DELAY_EDGES[:-1])[:, None]
BIN_WIDTHS = np.diff(DELAY_EDGES, prepend=0)[:, None]
# A delay that few impressions are old enough to show is not scaled up by more than the inverse of this.
LEAST_OBSERVABLE = 0.1


class Timeline(NamedTuple):
    """The history's first buckets: all but those dated in the future. With no history, one bucket of totals."""

    sizes: Floats  # (buckets,): impressions
    exposure: Floats  # (..., buckets, arms): impressions, made comparable within each bucket
    reward: Floats  # (..., buckets, arms), never negative
    arrived: Floats  # (..., buckets): the part of a bucket's reward that has come by now


def timeline_of(evidence: Evidence) -> Timeline:
    history = evidence.history
    if history is None or not len(history.starts):
        shown, reward = np.maximum(evidence.impressions[..., None, :], 0), np.maximum(evidence.reward[..., None, :], 0)
        return Timeline(np.ones(1), shown, reward, np.ones(shown.shape[:-1]))
    sizes = history.sizes
    past = slice(_buckets_so_far(history, sizes, evidence.now))
    reward = {"click": history.clicks, "conversion": history.conversions, "value": history.reward}[evidence.kind]
    arrived = _arrived(_delays(history, evidence), sizes[past], history.starts[past], history.ends[past], evidence.now)
    exposure = np.maximum(history.exposure[..., past, :], 0)
    return Timeline(sizes[past], exposure, np.maximum(reward[..., past, :], 0), arrived)


def _buckets_so_far(history: History, sizes: Floats, now: int) -> int:
    """Traffic is misdated if it lies ahead of now, beyond a silence. If that is most of it, our clock is wrong."""
    ahead, silence = history.starts[1:] - now, history.starts[1:] - history.ends[:-1]
    misdated = (ahead > CLOCK_SKEW_MS) & (history.ends[:-1] < now + silence) & (2 * sizes.cumsum()[:-1] > sizes.sum())
    return int(misdated.argmax()) + 1 if misdated.any() else len(sizes)


def _delays(history: History, evidence: Evidence) -> Floats:
    """For value, the delays of clicks and of conversions are mixed by what each kind is worth."""
    delays = np.maximum(history.delays, 0)
    if not evidence.valued:
        return delays[..., int(evidence.kind == "conversion"), :]
    counts, worth = delays.sum(-1), np.maximum(history.worth, 0)
    part = worth / np.maximum(worth.sum(-1, keepdims=True), 1e-300)
    weights = part / np.maximum(counts, 1) * np.vecdot(part, counts)[..., None]
    mixed: Floats = (delays * weights[..., None]).sum(-2)
    return mixed


def _arrived(delays: Floats, sizes: Floats, starts: Ints, ends: Ints, now: int) -> Floats:
    # In a backlog or a replay the later clicks are still unread, so the clock is kept close to the traffic.
    newest = ends[-2:]
    age = np.clip(now, newest[-1], 2 * newest[-1] - newest[0]) - (starts + ends) / 2
    passed = np.clip((age - LOWER_EDGES) / BIN_WIDTHS, 0, 1)
    # A long delay can only have been seen on impressions that are that old, so it is commoner than it looks.
    delays = delays / np.maximum(passed @ sizes / max(sizes.sum(), 1), LEAST_OBSERVABLE)
    arrived: Floats = (delays @ passed + 1) / (delays.sum(-1, keepdims=True) + 1)
    return arrived
