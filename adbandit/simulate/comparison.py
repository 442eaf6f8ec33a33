"""From names and files to a result for each scenario and policy."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from adbandit.simulate.built_in import ADS, TWISTS, ad_scenario, restaurant_scenarios
from adbandit.simulate.context import CONTEXT_SCENARIOS, ContextScenario, simulate_context
from adbandit.simulate.discounted import discounted_thompson
from adbandit.simulate.engine import Outcome, simulate
from adbandit.simulate.markets import MAX_BATCH, MAX_BATCHES, Scenario
from optimizer.errors import AdbanditError
from optimizer.policies import POLICIES
from optimizer.policies.base import Policy
from producer.files import FileOptions

AnyScenario = Scenario | ContextScenario
DISCOUNTED = re.compile(r"discounted-thompson(?::([1-9][0-9]{0,11}))?")
HALF_LIFE = 100_000


class Overrides(NamedTuple):
    """None keeps the scenario's own."""

    policies: tuple[str, ...] | None = None
    runs: int | None = None
    rounds: int | None = None
    batch: int | None = None
    ads: int | None = None
    holdout: float | None = None
    min_share: float | None = None


class Summary(Struct):
    scenario: str
    policy: str
    regret: float
    regret_se: float | None  # one run has none
    regret_p95: float
    regret_p99: float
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
            regret_p99=float(np.percentile(regret, 99)),
            regret_share=float(regret.mean()) / optimum if optimum else 0.0,
            optimum=optimum,
            runs=len(regret),
        )


def policy_named(name: str) -> type[Policy]:
    if discounted := DISCOUNTED.fullmatch(name):
        return discounted_thompson(int(discounted[1] or HALF_LIFE))
    if name not in POLICIES:
        choices = ", ".join([*POLICIES, "discounted-thompson", "discounted-thompson:VISITORS (its half-life)"])
        raise AdbanditError(f"There is no policy {name!r}. Choose from {choices}.")
    return POLICIES[name]


def load_scenarios(sources: Sequence[str], overrides: Overrides, options: FileOptions) -> list[AnyScenario]:
    for name in overrides.policies or ():
        policy_named(name)
    found = (scenario for source in dict.fromkeys(sources) for scenario in _load(source, overrides.ads, options))
    return [_adjusted(scenario, overrides) for scenario in found]


def compare(scenarios: Sequence[AnyScenario], seed: int, advance: Callable[[float], object]) -> list[Result]:
    """`advance` gets amounts of work that add up to one for each result."""
    return [
        Result(scenario.name, policy, _outcome(scenario, policy_named(policy), seed, advance))
        for scenario in scenarios
        for policy in scenario.policies
    ]


def _outcome(scenario: AnyScenario, policy: type[Policy], seed: int, advance: Callable[[float], object]) -> Outcome:
    if isinstance(scenario, ContextScenario):
        return simulate_context(scenario, policy, scenario.runs, seed, advance)
    return simulate(scenario, policy, scenario.runs, seed, advance)


def _load(source: str, ads: int | None, options: FileOptions) -> list[AnyScenario]:
    if source in TWISTS:
        return [ad_scenario(source, ads or ADS)]
    if source in CONTEXT_SCENARIOS:
        return [ContextScenario(world, ads or ADS) for world in CONTEXT_SCENARIOS[source]]
    named = ", ".join([*TWISTS, *CONTEXT_SCENARIOS])
    if ads:
        raise AdbanditError(f"--ads applies to {named}, and not to {source!r}.")
    if source == "restaurants":
        return [*restaurant_scenarios()]
    path = Path(source)
    if not path.exists():
        raise AdbanditError(f"{source!r} is neither a file nor one of restaurants, {named}.")
    # Each reader takes longer to import than a small simulation takes to run.
    if path.suffix.lower() == ".toml":
        from adbandit.simulate.scenario_file import read_scenario

        return [read_scenario(path)]
    from adbandit.simulate.recorded import read_recorded

    return [read_recorded(path, options)]


def _adjusted(scenario: AnyScenario, overrides: Overrides) -> AnyScenario:
    if overrides.holdout or overrides.min_share:
        scenario = _with_even_part(scenario, overrides.holdout or 0, overrides.min_share or 0)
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


def _with_even_part(scenario: AnyScenario, holdout: float, min_share: float) -> Scenario:
    if isinstance(scenario, ContextScenario):
        raise AdbanditError(f"--holdout and --min-share do not apply to {scenario.name}.")
    return replace(scenario, holdout=holdout, min_share=min_share)
