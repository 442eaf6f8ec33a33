"""Seven kinds of world in which visitors differ. Only numpy is needed, so other libraries can be run in them too."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from optimizer.arrays import Bools, Floats, Ints

WORLDS = {
    "none": "no feature matters",
    "base": "four features move every ad's rate alike",
    "flip": "each device ranks the ads anew",
    "additive": "four features each shift every ad a little",
    "tail": "each of 50 countries shifts every ad",
    "xor": "the ranking is reversed by two features together",
    "simpson": "the best placements may not show the best ads",
}
_COUNTRIES = 1 / np.arange(1, 51)
# Each feature's values, by their part of the traffic. The last feature never matters.
FEATURES = {
    "device": np.array([0.5, 0.4, 0.1]),
    "country": _COUNTRIES / _COUNTRIES.sum(),
    "placement": np.array([0.3, 0.25, 0.2, 0.15, 0.1]),
    "returning": np.full(2, 0.5),
    "noise": np.full(20, 0.05),
}
VISITOR_MS, DAY = 50, 50_000  # a day is this many visitors


class World(NamedTuple):
    """A kind of visitor is one combination of the features' values."""

    values: Ints  # (kinds, features)
    traffic: Floats  # (kinds,), adding up to 1
    rates: Floats  # (kinds, ads)
    lists: Bools  # (lists, ads): the eligible lists
    list_of: Ints  # (kinds,)


class Weather(NamedTuple):
    """What changes while a world runs."""

    tide: float = 0.0  # all rates swing by this part over a day
    wear: float = np.inf  # an ad's rate falls by a factor of e over this many of its impressions
    delay: float = 0.0  # the mean number of visitors that come between an impression and its click
    time_zones: bool = False  # half the countries visit mostly by day, and the others by night


class Served(NamedTuple):
    """A batch of impressions. Times are in milliseconds."""

    at: int
    kinds: Ints
    ads: Ints
    chances: Floats
    clicked: Bools
    delays: Floats


class Player(Protocol):
    def shares(self, kinds: Ints, at: int) -> Floats:
        """Each ad's probability for each visitor."""

    def learn(self, served: Served) -> None: ...


def world_of(name: str, seed: int, ads: int = 10) -> World:
    rng, parts = np.random.default_rng([seed, 0]), list(FEATURES.values())
    values = np.indices([len(part) for part in parts]).reshape(len(parts), -1)
    device, country, placement, returning, _ = values
    traffic = np.prod([part[value] for part, value in zip(parts, values, strict=True)], 0)

    def shift(features: list[Ints], deviation: float, width: int) -> Floats:
        logs = [rng.normal(0, deviation, (feature.max() + 1, width))[feature] for feature in features]
        shifts: Floats = np.exp(np.sum(logs, 0))
        return shifts

    own = np.sort(rng.uniform(0.005, 0.02, ads))
    level = shift([device, country, placement, returning], 0.3, 1)
    lists, list_of = np.ones((1, ads), np.bool_), np.zeros(len(traffic), np.int64)
    match name:
        case "none":
            rates = own * np.ones_like(level)
        case "base":
            rates = own * level
        case "flip":
            rates = np.array([rng.permutation(own) for _ in range(3)])[device] * level
        case "additive":
            rates = own * shift([device, country, placement, returning], 0.25, ads) * level
        case "tail":
            rates = own * shift([country], 0.5, ads) * level
        case "xor":
            rates = np.array([own[::-1], own])[(device == 0) ^ returning] * level
        case "simpson":
            rates = np.outer(np.array([0.5, 0.5, 1, 3, 3])[placement], own)
            lists, list_of = np.arange(ads) < [[ads], [max(ads - max(3 * ads // 10, 1), 1)]], placement // 3
        case _:
            raise ValueError(name)
    order = rng.permutation(ads)
    return World(values.T, traffic, rates[:, order] * (own.mean() / (traffic @ rates).mean()), lists[:, order], list_of)


def play(
    world: World, player: Player, seed: int, visitors: int, batch: int, weather: Weather | None = None
) -> Iterator[tuple[int, float, float]]:
    """After each batch: the visitors so far, and the batch's expected clicks, as earned and at best.

    Every player meets the same visitors.
    """
    crowd, rng = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
    tide, wear, delay, time_zones = weather or Weather()
    by_day = world.values[:, 1] % 2 == 0
    day, night = ((world.traffic * (side + 0.1 if time_zones else 1)).cumsum() for side in (by_day, ~by_day))
    shown = np.zeros(world.rates.shape[1])
    for start in range(0, visitors, batch):
        size, at, sun = min(batch, visitors - start), start * VISITOR_MS, np.sin(2 * np.pi * start / DAY)
        edges = day if crowd.random() < 0.5 + sun / 2 else night
        kinds = edges[:-1].searchsorted(crowd.random(size) * edges[-1])
        shares, rows = player.shares(kinds, at), np.arange(size)
        edges = shares.cumsum(1)
        ads = (edges <= rng.random((size, 1)) * edges[:, -1:]).sum(1)
        rates = world.rates[kinds] * world.lists[world.list_of[kinds]] * ((1 + tide * sun) * np.exp(-shown / wear))
        clicked, delays = rng.random(size) < rates[rows, ads], rng.exponential(delay * VISITOR_MS, size)
        player.learn(Served(at, kinds, ads, shares[rows, ads], clicked, delays))
        shown += np.bincount(ads, minlength=len(shown))
        yield start + size, float(rates[rows, ads].sum()), float(rates.max(1).sum())
