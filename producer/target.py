"""Matches a file to its experiment before anything is sent."""

from collections.abc import Sequence

from optimizer.errors import AdbanditError
from optimizer.experiments.apply import plan
from optimizer.experiments.definitions import checked_definition
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.topics import ensure_topics
from producer.files import LogFile, Matrix, TotalsFile
from producer.files.table import listed

IN_FLIGHT = 50


def default_in_flight(experiment: Experiment) -> int:
    """One at a time is the textbook setting for UCB."""
    return 1 if experiment.definition.policy.startswith("ucb") else IN_FLIGHT


def refuse_mixed_tests(file: Matrix | LogFile | TotalsFile) -> None:
    if isinstance(file, TotalsFile) and file.tests > 1:
        raise AdbanditError(
            f"The file holds {file.tests:,} separate tests, and an experiment is one. `adbandit simulate FILE` "
            "compares policies on each. To add them up all the same, pass --test-column none."
        )


def find_or_create(services: Services, name: str, arms: Sequence[str]) -> tuple[Experiment, bool]:
    """Also returns whether it was created."""
    catalog = services.fresh_catalog()
    changes = (
        [] if name in catalog.experiments else plan(catalog, {name: checked_definition(name, {"arms": arms})}).changes
    )
    ensure_topics(services.log, services.topics)
    if changes:
        catalog.record(changes)
    return catalog.experiments[name], bool(changes)


def refuse_mismatch(experiment: Experiment, arms: Sequence[str], is_matrix: bool, has_value: bool) -> None:
    """A log need not have shown every ad, but a matrix must know the outcome of whichever is chosen."""
    problems = []
    if unknown := [arm for arm in arms if arm not in experiment.codes]:
        problems.append(f"it has no arm named {listed(unknown)}")
    if is_matrix and (missing := [arm for arm in experiment.definition.arms if arm not in arms]):
        problems.append(f"the file has no column for {listed(missing)}")
    if is_matrix and not experiment.active:
        problems.append("it is archived" if experiment.archived else "all of its ads are paused")
    if experiment.definition.reward == "value" and not has_value:
        problems.append("it maximises value, and the file gives no value for its clicks")
    if problems:
        raise AdbanditError(
            f"The file does not fit experiment {experiment.name!r}: {'; '.join(problems)}. Nothing was sent."
        )
