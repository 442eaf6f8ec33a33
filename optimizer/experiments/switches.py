"""Pauses and archives. Each returns a sentence for the operator."""

from optimizer.errors import AdbanditError
from optimizer.experiments.catalog import Catalog
from optimizer.experiments.errors import suggestion
from optimizer.experiments.records import Archived, Paused


def set_paused(catalog: Catalog, name: str, arm: str, paused: bool) -> str:
    experiment = catalog.require(name)
    if arm not in experiment.arms:
        raise AdbanditError(f"{name!r} has no arm named {arm!r}.{suggestion(arm, experiment.arms)}")
    catalog.record([Paused(name, arm, paused)])
    experiment = catalog.require(name)
    done = f"{'Paused' if paused else 'Resumed'} {arm!r} in {name!r}."
    if arm in experiment.retired:
        return f"{done} It is retired, so it is not served until `apply` lists it again."
    return done if experiment.active else f"{done} The experiment has no ad in rotation, so requests get no ad."


def close(catalog: Catalog, name: str) -> str:
    catalog.require(name)
    catalog.record([Archived(name, True)])
    return f"Archived {name!r}. Requests get no ad; its report stays, and clicks still on their way count."


def reopen(catalog: Catalog, name: str) -> str:
    if not catalog.require(name).archived:
        raise AdbanditError(f"{name!r} is not archived. To put a paused ad back, name it: `adbandit resume E ARM`.")
    catalog.record([Archived(name, False)])
    return f"Reopened {name!r}."
