"""The list of experiments."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from optimizer.experiments.definitions import table_of
from optimizer.experiments.experiment import Experiment


class Listed(Struct):
    experiment: str
    archived: bool
    policy: str
    reward: str
    window: str
    min_share: float
    holdout: float
    arms: tuple[str, ...]
    paused: list[str]
    retired: tuple[str, ...]
    version: int
    # The table that `apply` and PUT take.
    definition: dict[str, Any]
    unsupported: str | None


def listing(experiments: Iterable[Experiment]) -> list[Listed]:
    return [listed(experiment) for experiment in sorted(experiments, key=lambda e: (e.archived, e.name))]


def listed(experiment: Experiment) -> Listed:
    definition = experiment.definition
    return Listed(
        experiment.name,
        experiment.archived,
        definition.policy,
        definition.reward,
        definition.window,
        definition.min_share,
        definition.holdout,
        definition.arms,
        [arm for arm in definition.arms if arm in experiment.paused],
        experiment.retired,
        experiment.version,
        table_of(definition),
        experiment.unsupported,
    )
