"""Made-up visitors, for trying adbandit without a file."""

from collections.abc import Iterator

import numpy as np

from optimizer.events.messages import Context
from producer.files.matrix import Visitors

# The click rates of the ten ads in the Ads CTR Optimisation data set.
RATES = np.array([0.1703, 0.1295, 0.0728, 0.1196, 0.2695, 0.0126, 0.1112, 0.2091, 0.0952, 0.0489])
ARMS = tuple(f"Ad {number}" for number in range(1, len(RATES) + 1))

# Each value multiplies the rates, and a feature's values average to 1. The device decides whether Ad 5 or Ad 8 is best.
_MOBILE = np.array([1, 1, 1, 1, 0.5, 1, 1, 1.6, 1, 1])
DEVICES = {"mobile": _MOBILE, "desktop": 2 - _MOBILE}
COUNTRIES = {"US": 1.0, "DE": 0.7, "BR": 1.3}
FEATURES = ("device", "country")


def visitors(count: int, rng: np.random.Generator) -> Visitors:
    return Visitors(rng.random((count, len(RATES))) < RATES)


def endless_visitors(rng: np.random.Generator) -> Iterator[Visitors]:
    """These have a device and a country."""
    contexts: list[Context] = [{"device": device, "country": country} for device in DEVICES for country in COUNTRIES]
    rates = np.array([RATES * device * country for device in DEVICES.values() for country in COUNTRIES.values()])
    while True:
        kinds = rng.integers(len(contexts), size=1000)
        yield Visitors(rng.random(rates[kinds].shape) < rates[kinds], [contexts[kind] for kind in kinds])
