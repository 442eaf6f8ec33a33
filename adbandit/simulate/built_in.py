"""The scenarios that have names."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.random import Generator

from adbandit.simulate.drift import Tide
from adbandit.simulate.markets import Market, Restaurants, Scenario, Windfall
from adbandit.simulate.users import Users
from optimizer.arrays import Floats

Twist = Callable[[Market, Generator], Market]

ADS = 10
ROUNDS = 400_000
BATCH = 200
# At 20 visitors a second, 10,000 more have come by the time of the average click.
DELAY_MS = 500_000
HOUR_MS = 3_600_000
# The spread of a lognormal whose logarithm has a standard deviation of 2.
HEAVY_TAIL = math.sqrt(math.expm1(4))


def changed(market: Market, at: int, change: Callable[[Floats], Floats]) -> Market:
    """Replace the rates from visitor `at` on, in a market with no later change. More columns add ads."""
    after = change(market.rates[:, -1].copy())
    before = np.pad(market.rates, ((0, 0), (0, 0), (0, after.shape[1] - market.rates.shape[2])), constant_values=np.nan)
    rates = np.concatenate((before, after[:, None]), 1)
    return replace(market, rates=rates, phase_starts=(*market.phase_starts, at))


def with_tide(market: Market, rng: Generator, tide: Tide) -> Market:
    return replace(market, tide=tide, tide_offsets=rng.uniform(0, 2 * tide.every, len(market.rates)))


def _fatigue(market: Market, rng: Generator) -> Market:
    def halve_the_best(rates: Floats) -> Floats:
        is_best = rates == rates.max(1, keepdims=True)
        return np.where(is_best, rates / 2, rates)

    return changed(market, 150_000, halve_the_best)


def _newcomers(at: int, market: Market, rng: Generator) -> Market:
    return changed(market, at, lambda rates: np.hstack((rates, rng.uniform(0.005, 0.025, (len(rates), 2)))))


def _riser(market: Market, rng: Generator) -> Market:
    def lift_the_median(rates: Floats) -> Floats:
        rates[np.arange(len(rates)), rates.argsort(1)[:, (rates.shape[1] - 1) // 2]] = 0.025
        return rates

    return changed(market, 150_000, lift_the_median)


def _with(**fields: Any) -> Twist:
    return lambda market, rng: replace(market, **fields)


def _windfall(market: Market, rng: Generator) -> Market:
    return replace(market, values=np.ones(market.rates[:, 0].shape), windfall=Windfall(40_000, 1000))


def _high(market: Market, rng: Generator) -> Market:
    return replace(market, rates=market.rates * 15)


def _value(market: Market, rng: Generator) -> Market:
    """The same worth per impression, from up to ten times fewer clicks that are worth more."""
    values = 10 ** rng.random(market.rates[:, 0].shape)
    return replace(market, rates=market.rates * 3 / values[:, None], values=values / 3, value_spread=0.5)


_tide = partial(with_tide, tide=Tide(0.5, 1.5, 50_000))
_early_newcomers, _late_newcomers = partial(_newcomers, 100_000), partial(_newcomers, 250_000)

TWISTS: dict[str, tuple[Twist, ...]] = {
    "steady": (),
    "delayed": (),
    "fatigue": (_fatigue,),
    "newcomer": (_early_newcomers, _late_newcomers),
    "tide": (_tide,),
    "outage": (_with(outage=range(100_000, 140_000)),),
    "live": (_early_newcomers, _fatigue, _late_newcomers, _tide),
    "riser": (_riser,),
    "high": (_high,),
    "value": (_value,),
    "sine": (partial(with_tide, tide=Tide(0.5, 1.5, 50_000, smooth=True)),),
    "wear": (_with(wear=150_000),),
    "walk": (_with(walk=0.025),),
    "heavy-delays": (),
    "heavy-values": (_value, _with(value_spread=HEAVY_TAIL)),
    "windfall": (_windfall,),
    "repeat": (_with(users=Users(views=50)),),
    "bot": (_with(users=Users(views=5, bot=0.05)),),
    "purchases": (),
}
TIMING: dict[str, dict[str, Any]] = {
    "delayed": {"click_delay_ms": DELAY_MS},
    "live": {"click_delay_ms": DELAY_MS},
    "heavy-delays": {"click_delay_ms": DELAY_MS, "delay_spread": HEAVY_TAIL},
    "purchases": {"click_delay_ms": 6 * HOUR_MS, "visitors_per_second": 2, "converts": True},
}


def ad_scenario(name: str, ads: int = ADS) -> Scenario:
    def draw(runs: int, rng: Generator) -> Market:
        steady = Market(rng.uniform(0.005, 0.02, (runs, 1, ads)))
        return reduce(lambda market, twist: twist(market, rng), TWISTS[name], steady)

    return Scenario(name, draw, ROUNDS, BATCH, **TIMING.get(name, {}))


def restaurant_scenarios() -> list[Scenario]:
    return [_restaurants(count, spread) for count in (3, 10, 100) for spread in (0.5, 0.1)]


def _restaurants(count: int, spread: float) -> Scenario:
    def draw(runs: int, rng: Generator) -> Market:
        happiness = np.tile(3.0 * np.arange(1, count + 1), (runs, 1))
        return Restaurants(np.ones((runs, 1, count)), values=happiness, value_spread=spread)

    classic = ("random", "greedy", "epsilon-greedy", "ucb1")
    return Scenario(f"n={count} d={spread}", draw, rounds=300, batch=1, policies=classic, runs=2000)
