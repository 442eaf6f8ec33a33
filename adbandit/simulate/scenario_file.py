"""A scenario of the user's own, in TOML."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from adbandit.simulate.built_in import BATCH, with_tide
from adbandit.simulate.drift import Tide
from adbandit.simulate.markets import MAX_BATCH, MAX_ROUNDS, Market, Scenario
from adbandit.simulate.users import Users
from optimizer.errors import AdbanditError
from optimizer.experiments.definitions import read_toml
from optimizer.experiments.durations import parse_duration
from optimizer.limits import MAX_ARMS, MAX_VALUE

Visitors = Annotated[int, Meta(ge=1, le=MAX_ROUNDS)]
Factor = Annotated[float, Meta(ge=0, le=1000)]
Spread = Annotated[float, Meta(ge=0, le=100)]
Rates = Annotated[list[Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=1, max_length=MAX_ARMS)]


class TideTable(Struct, forbid_unknown_fields=True):
    low: Factor
    high: Factor
    every: Visitors
    smooth: bool = False


class Change(Struct, forbid_unknown_fields=True):
    at: Visitors
    rates: Rates


class ScenarioFile(Struct, forbid_unknown_fields=True):
    rounds: Visitors
    rates: Rates
    batch: Annotated[int, Meta(ge=1, le=MAX_BATCH)] = BATCH
    visitors_per_second: Annotated[float, Meta(ge=1e-4, le=1e9)] = 20
    click_delay: str = "0s"
    delay_spread: Spread | None = None
    walk: Annotated[float, Meta(ge=0, le=1)] = 0
    wear: Visitors | None = None
    views_per_user: Annotated[int, Meta(ge=1, le=MAX_BATCH)] = 1
    tide: TideTable | None = None
    change: Annotated[list[Change], Meta(max_length=1000)] = []
    values: list[Annotated[float, Meta(ge=0, le=MAX_VALUE)]] | None = None
    value_spread: Spread = 0

    def __post_init__(self) -> None:
        try:
            parse_duration(self.click_delay)
        except ValueError as error:
            raise ValueError(f"`click_delay`: {error}") from None
        phases = self.phases()
        for before, after in pairwise(phases):
            if after.at == before.at or after.at >= self.rounds:
                raise ValueError(f"the change at {after.at} needs an `at` of its own, below `rounds`")
            if len(after.rates) < len(before.rates):
                raise ValueError(f"the change at {after.at} has fewer `rates` than before: list every ad")
        if self.views_per_user > self.batch:
            raise ValueError("`views_per_user` is more than `batch`: a user's views all come in one batch")
        top = max(max(phase.rates) for phase in phases)
        if self.tide and top * max(self.tide.low, self.tide.high) > 1:
            raise ValueError(f"`tide` takes the rate {top} above 1")
        if self.values is not None and len(self.values) != len(phases[-1].rates):
            raise ValueError(f"`values` needs a number for each of the {len(phases[-1].rates)} ads")

    def phases(self) -> list[Change]:
        return [Change(0, self.rates), *sorted(self.change, key=lambda change: change.at)]

    def draw_market(self, runs: int, rng: np.random.Generator) -> Market:
        phases = self.phases()
        arms = len(phases[-1].rates)
        rates = np.array([phase.rates + [np.nan] * (arms - len(phase.rates)) for phase in phases])
        market = Market(
            np.broadcast_to(rates, (runs, *rates.shape)),
            tuple(phase.at for phase in phases),
            walk=self.walk,
            wear=self.wear or 0,
            users=Users(self.views_per_user),
            values=None if self.values is None else np.broadcast_to(self.values, (runs, arms)),
            value_spread=self.value_spread,
        )
        return with_tide(market, rng, Tide(*msgspec.structs.astuple(self.tide))) if self.tide else market


def read_scenario(path: Path) -> Scenario:
    try:
        file = msgspec.convert(read_toml(path), ScenarioFile)
    except msgspec.ValidationError as error:
        raise AdbanditError(f"{path}: {str(error).replace('`$.', '`')}") from None
    delay = parse_duration(file.click_delay)
    return Scenario(
        path.stem, file.draw_market, file.rounds, file.batch, file.visitors_per_second, delay, file.delay_spread
    )
