"""Brings experiments in line with their definitions."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import asdict

from optimizer.errors import AdbanditError
from optimizer.experiments.catalog import Catalog
from optimizer.experiments.durations import parse_duration
from optimizer.experiments.experiment import Definition, Experiment, arm_code
from optimizer.experiments.records import Defined
from optimizer.limits import MAX_ARMS


class Plan(NamedTuple):
    changes: list[Defined]
    # One line for each experiment.
    summary: list[str]


def plan(catalog: Catalog, definitions: Mapping[str, Definition]) -> Plan:
    """Checks every definition against what exists. Changes nothing."""
    changes, summary = [], []
    for name, definition in definitions.items():
        old = catalog.experiments.get(name)
        retired = tuple(arm for arm in (old.arms if old else ()) if arm not in definition.arms)
        _check(name, definition, retired, old)
        if old is None or old.definition != definition:
            changes.append(Defined(name, definition, retired))
        summary.append(f"{name}: {'; '.join(_differences(old, definition))}")
    return Plan(changes, summary)


def _check(name: str, definition: Definition, retired: tuple[str, ...], old: Experiment | None) -> None:
    if old and parse_duration(definition.window) != old.window_ms:
        raise AdbanditError(
            f'experiment {name!r}: `window` is fixed at creation. Keep window = "{old.definition.window}", '
            "or start an experiment under a new name."
        )
    arms = definition.arms + retired
    if len(arms) > MAX_ARMS:
        raise AdbanditError(
            f"experiment {name!r}: {len(arms):,} arms with its retired ones; the limit is {MAX_ARMS:,}."
        )
    owners: dict[int, str] = {}
    for arm in arms:
        if (owner := owners.setdefault(arm_code(arm), arm)) != arm:
            raise AdbanditError(
                f"experiment {name!r}: the names {owner!r} and {arm!r} happen to have the same hash, so their "
                "counts would mix. Rename the new one."
            )


def _differences(old: Experiment | None, new: Definition) -> list[str]:
    if old is None:
        return [f"create with {len(new.arms)} arms and policy {new.policy}"]
    before = old.definition
    found = [f"{'bring back' if a in old.retired else 'add'} arm {a!r}" for a in new.arms if a not in before.arms]
    found += [f"retire arm {arm!r}" for arm in before.arms if arm not in new.arms]
    found += [
        f"{key} {getattr(before, key)} -> {value}"
        for key, value in asdict(new).items()
        if key != "arms" and value != getattr(before, key)
    ]
    found = found or ["unchanged" if before == new else "reorder arms"]
    found += [f"arm {arm!r} stays paused" for arm in new.arms if arm in old.paused]
    return found + ["stays archived"] * old.archived
