"""Evidence in the form that `auto` works on: Poisson counts and their exposure, per bucket and arm."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Floats
from optimizer.counts.evidence import Evidence
from optimizer.counts.outliers import tamed

# Arrays of (..., buckets, arms) are single precision, which halves the time and is far finer than the noise.
Array = NDArray[np.floating[Any]]


class Tally(NamedTuple):
    """Exposure is in clicks: those that an average ad would have had by now."""

    clicks: Array  # (..., buckets, arms); for value, reward in units that scatter like clicks
    exposure: Array
    awaited: Floats  # (..., arms): exposure whose clicks are still on their way
    sizes: Floats  # (buckets,): impressions


def tally_of(evidence: Evidence) -> Tally:
    _, _, unit, (sizes, shown, reward, arrived) = tamed(evidence)
    clicks, matured = np.maximum(reward, 0) / unit[..., None, :], over_buckets(shown, arrived) / unit
    overall = matured.sum(-1, keepdims=True)
    rate = (clicks.sum((-2, -1))[..., None] + 1e-3) / np.where(overall > 0, overall, 1) / unit
    exposure = shown * arrived[..., None] * rate[..., None, :]
    return Tally(clicks.astype(np.float32), exposure.astype(np.float32), over_buckets(shown, 1 - arrived) * rate, sizes)


def over_arms(counts: Array, weights: Array | None = None) -> Array:
    """Weighted sums of shape (..., buckets). A product of matrices is several times faster than `sum`."""
    weights = np.ones(counts.shape[-1], counts.dtype) if weights is None else weights
    sums: Array = (counts @ weights[..., None])[..., 0]
    return sums


def over_buckets(counts: Array, weights: Array | None = None) -> Array:
    return over_arms(counts.swapaxes(-1, -2), weights)


def window(counts: Array, start: int, stop: int | None = None) -> Array:
    """For each bucket b, the sum over buckets b + start up to b + stop, by default to the newest."""
    sums: Array = _band(counts.shape[-2], start, stop) @ counts
    return sums


@cache
def _band(buckets: int, start: int, stop: int | None) -> Array:
    ahead = np.arange(buckets) - np.arange(buckets)[:, None]
    return ((ahead >= start) & (ahead < (buckets if stop is None else stop))).astype(np.float32)
