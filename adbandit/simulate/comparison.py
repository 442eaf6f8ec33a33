"""From names and files to a result for each scenario and policy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from adbandit.simulate.built_in import ADS, TWISTS, ad_scenario, restaurant_scenarios
from adbandit.simulate.engine import Outcome, simulate
from adbandit.simulate.markets import MAX_BATCH, MAX_BATCHES, Scenario
from optimizer.errors import AdbanditError
from optimizer.policies import POLICIES
from producer.files import FileOptions


class Overrides(NamedTuple):
    """None keeps the scenario's own."""

    policies: tuple[str, ...] | None = None
    runs: int | None = None
    rounds: int | None = None
    batch: int | None = None
    ads: int | None = None


class Summary(Struct):
    scenario: str
    policy: str
    regret: float
    regret_se: float | None  # one run has none
    regret_p95: float
    regret_share: float
    optimum: float
    runs: int


class Result(NamedTuple):
    scenario: str
    policy: str
    outcome: Outcome

    def summary(self) -> Summary:
        regret, optimum = self.outcome.regret, float(self.outcome.optimum.mean())
        return Summary(
            self.scenario,
            self.policy,
            regret=float(regret.mean()),
            regret_se=float(regret.std(ddof=1) / np.sqrt(len(regret))) if len(regret) > 1 else None,
            regret_p95=float(np.percentile(regret, 95)),
            regret_share=float(regret.mean()) / optimum if optimum else 0.0,
            optimum=optimum,
            runs=len(regret),
        )


def load_scenarios(sources: Sequence[str], overrides: Overrides, options: FileOptions) -> list[Scenario]:
    for name in overrides.policies or ():
        if name not in POLICIES:
            raise AdbanditError(f"There is no policy {name!r}. Choose from {', '.join(POLICIES)}.")
    found = (scenario for source in dict.fromkeys(sources) for scenario in _load(source, overrides.ads, options))
    return [_adjusted(scenario, overrides) for scenario in found]


def compare(scenarios: Sequence[Scenario], seed: int, advance: Callable[[float], object]) -> list[Result]:
    """`advance` gets amounts of work that add up to one for each result."""
    return [
        Result(scenario.name, policy, simulate(scenario, POLICIES[policy], scenario.runs, seed, advance))
        for scenario in scenarios
        for policy in scenario.policies
    ]


def _load(source: str, ads: int | None, options: FileOptions) -> list[Scenario]:
    if source in TWISTS:
        return [ad_scenario(source, ads or ADS)]
    if ads:
        raise AdbanditError(f"--ads applies to {', '.join(TWISTS)}, and not to {source!r}.")
    if source == "restaurants":
        return restaurant_scenarios()
    path = Path(source)
    if not path.exists():
        raise AdbanditError(f"{source!r} is neither a file nor one of restaurants, {', '.join(TWISTS)}.")
    # Each reader takes longer to import than a small simulation takes to run.
    if path.suffix.lower() == ".toml":
        from adbandit.simulate.scenario_file import read_scenario

        return [read_scenario(path)]
    from adbandit.simulate.recorded import read_recorded

    return [read_recorded(path, options)]


def _adjusted(scenario: Scenario, overrides: Overrides) -> Scenario:
    scenario = replace(
        scenario,
        policies=tuple(dict.fromkeys(overrides.policies or scenario.policies)),
        runs=overrides.runs or scenario.runs,
        rounds=overrides.rounds or scenario.rounds,
        batch=overrides.batch or scenario.batch,
    )
    if scenario.rounds > scenario.most_rounds:
        raise AdbanditError(f"{scenario.name} allows at most {scenario.most_rounds:,} visitors.")
    if scenario.batch > MAX_BATCH:
        raise AdbanditError(f"A batch has at most {MAX_BATCH:,} visitors.")
    if scenario.rounds > scenario.batch * MAX_BATCHES:
        raise AdbanditError(f"{scenario.name} has over {MAX_BATCHES:,} batches. Use a larger `batch`.")
    return scenario
