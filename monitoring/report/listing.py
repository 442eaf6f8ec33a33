"""The list of experiments."""

from collections.abc import Iterable

from msgspec import Struct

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


def listing(experiments: Iterable[Experiment]) -> list[Listed]:
    return [_listed(experiment) for experiment in sorted(experiments, key=lambda e: (e.archived, e.name))]


def _listed(experiment: Experiment) -> Listed:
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
    )
