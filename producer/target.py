"""Matches a file to its experiment before anything is sent."""

from collections.abc import Sequence
from contextlib import suppress

from optimizer.errors import AdbanditError
from optimizer.experiments.errors import Conflict
from optimizer.experiments.experiment import Experiment
from optimizer.experiments.names import spelling
from optimizer.experiments.operations import Operations
from optimizer.services import Services
from optimizer.stream.topics import ensure_topics
from producer.files import LogFile, Matrix, TotalsFile
from producer.files.ads import usual_spelling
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


def find_or_create(services: Services, name: str, table: dict[str, object]) -> tuple[Experiment, bool]:
    """`table` defines it if it is missing. Also returns whether it was created."""
    name, created = spelling(name, services.fresh_catalog().experiments), False
    if name not in services.catalog.experiments:
        # Another run may create it at the same moment.
        with suppress(Conflict):
            created = Operations(services).put(name, table, version=0).created
    ensure_topics(services.log, services.topics)
    return services.fresh_catalog().require(name), created


def as_spelled_in(experiment: Experiment, arms: Sequence[str]) -> tuple[str, ...]:
    spellings = {usual_spelling(arm): arm for arm in experiment.arms}
    return tuple(arm if arm in experiment.codes else spellings.get(arm, arm) for arm in arms)


def refuse_mismatch(
    experiment: Experiment, arms: Sequence[str], features: Sequence[str], recorded: LogFile | TotalsFile | None
) -> None:
    """A log need not have shown every ad, but a matrix must know the outcome of whichever is chosen."""
    is_matrix, roles = recorded is None, recorded.roles if recorded else frozenset()
    problems = []
    if unknown := [arm for arm in arms if arm not in experiment.codes]:
        problems.append(f"it has no arm named {listed(unknown)}")
    if is_matrix and (missing := [arm for arm in experiment.definition.arms if arm not in arms]):
        problems.append(f"the file has no column for {listed(missing)}")
    if is_matrix and not experiment.active:
        problems.append("it is archived" if experiment.archived else "all of its ads are paused")
    if undeclared := [feature for feature in features if feature not in experiment.features]:
        problems.append(f"its `context` does not list {listed(undeclared)}")
    if experiment.definition.reward == "value" and "value" not in roles:
        problems.append("it maximises value, and the file gives no value for its clicks")
    if experiment.definition.reward == "conversion" and "conversions" not in roles:
        problems.append("it maximises conversions, and the file gives none. See --conversions-column")
    if problems:
        raise AdbanditError(
            f"The file does not fit experiment {experiment.name!r}: {'; '.join(problems)}. Nothing was sent."
        )
