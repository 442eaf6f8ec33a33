"""Made-up visitors, for trying adbandit without a file."""

from collections.abc import Iterator

import numpy as np

from optimizer.arrays import Bools

# The click rates of the ten ads in the Ads CTR Optimisation data set.
RATES = (0.1703, 0.1295, 0.0728, 0.1196, 0.2695, 0.0126, 0.1112, 0.2091, 0.0952, 0.0489)
ARMS = tuple(f"Ad {number}" for number in range(1, len(RATES) + 1))


def visitors(count: int, rng: np.random.Generator) -> Bools:
    return rng.random((count, len(RATES))) < RATES


def endless_visitors(rng: np.random.Generator) -> Iterator[Bools]:
    while True:
        yield visitors(1000, rng)
