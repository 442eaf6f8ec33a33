"""Two ways to draw an ad from shares: by a hash of the request's id, or systematically for a whole batch."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat

import numpy as np
from xxhash import xxh3_64_intdigest

from optimizer.arrays import Floats, Ints

# Takes a row of `edges_of` and one of `points_of`, and returns the place of the ad that is drawn.
Pick = Callable[[Sequence[float], float], int]

BLOCK = 16
POINTS = 2.0**64
_LOW_DIGITS = 2.0**37


def points_of(ids: Iterable[str], seed: int) -> Iterator[float]:
    """For each id a number below POINTS. It is uniform over ids, and the same in every process."""
    return map(float, map(xxh3_64_intdigest, map(str.encode, ids), repeat(seed)))


def edges_of(shares: Floats) -> Floats:
    """Where each ad's stretch of the points ends. The last edge lies just beyond them all."""
    running = shares.cumsum(-1)
    edges: Floats = running * (POINTS * (1 + 2**-48) / running[..., -1:])
    return edges


def pick_for(ads: int) -> Pick:
    return bisect if ads <= BLOCK else _pick_by_blocks


def _pick_by_blocks(edges: Sequence[float], point: float) -> int:
    """Draws a block of ads, then again within it.

    A change in one share moves the edges of all the ads after it. With one draw among a thousand narrow stretches,
    a small change would therefore give nearly every id another ad.
    """
    place, ads = bisect(edges, point), len(edges)
    width = BLOCK if ads <= BLOCK * BLOCK else 2 * BLOCK
    first = place - place % width
    last = first + width - 1 if first + width <= ads else ads - 1
    low, high = edges[first - 1] if first else 0.0, edges[last]
    # The point's low digits are a second random number. Rounding may take it to the block's end, where no ad is.
    inside = low + (high - low) * (point % _LOW_DIGITS / _LOW_DIGITS)
    return bisect(edges, inside, first, last) if inside < high else place


def count_spread(shares: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Round `shares × count` up or down at random, keeping each row's sum and each arm's expectation."""
    edges = shares.cumsum(-1)
    offset = rng.random((*shares.shape[:-1], 1))
    reached: Ints = np.minimum(edges / edges[..., -1:] * count + offset, count).astype(np.int64)
    reached[..., 1:] -= reached[..., :-1].copy()
    return reached


def draw_spread(shares: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Arms for `count` requests from one row of shares. Shuffling makes a share each request's true chance."""
    return rng.permutation(np.repeat(np.arange(len(shares)), count_spread(shares, count, rng)))
