"""Systematic draws: a batch follows its shares as closely as whole numbers can."""

import numpy as np

from optimizer.arrays import Floats, Ints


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
