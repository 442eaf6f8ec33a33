"""Each ad's exact counts by day, by slot or by a feature."""

from collections.abc import Iterator
from datetime import date

import numpy as np
from msgspec import Struct

from monitoring.report.arms import arm_names
from monitoring.report.figures import counted
from optimizer.counts.counts import Counts
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import Experiment

MEASURES: dict[str, type] = {"impressions": int, "clicks": int, "conversions": int, "value": float}
# Names a feature that is itself called "day", "slot" or like a column.
FEATURE_PREFIX = "context."
OTHER_VALUES = "(other)"

Cell = str | int | float | None
Row = dict[str, Cell]


class Breakdown(Struct):
    """Each row has the key `by`, `arm` and the MEASURES. A missing slot or value is None."""

    experiment: str
    by: str
    rows: list[Row]
    notices: list[str] = []
    timezone: str | None = None
    # Each ad's counts that have no day, and so are in no row.
    undated: list[Row] = []

    @property
    def columns(self) -> dict[str, type]:
        return {self.by: int if self.by == "slot" else str, "arm": str, **MEASURES}

    def cells(self) -> Iterator[list[Cell]]:
        """The rows in the order of `columns`, for a file."""
        return (list(row.values()) for row in self.rows)


def breakdown(
    experiment: Experiment, counts: Counts, by: str, first: date | None = None, last: date | None = None
) -> Breakdown:
    """`first` and `last` are both included."""
    if by == "day":
        return _by_day(experiment, counts, first or date.min, last or date.max)
    feature, features = by.removeprefix(FEATURE_PREFIX), experiment.definition.context
    if by != "slot" and feature not in features:
        choices = ", ".join(("day", "slot", *map(_column_of, features)))
        raise AdbanditError(f"{experiment.name!r} has no feature {feature!r}. It can be shown by {choices}.")
    if first or last:
        raise AdbanditError(f"Only the counts by day have dates, so those by {by} cannot be limited to some days.")
    column, table = (
        (by, counts.cells.by_slot()) if by == "slot" else (_column_of(feature), counts.cells.by_value(feature))
    )
    labels = [OTHER_VALUES if label is None else label or None for label in table.labels]
    measures = table.impressions, table.clicks, table.conversions, table.value.round(6)
    names, found = arm_names(experiment, counts), Breakdown(experiment.name, column, [])
    for place in sorted(range(len(labels)), key=lambda place: _order(labels[place])):
        for arm in np.flatnonzero(np.any([measure[place] for measure in measures], 0)).tolist():
            found.rows.append({column: labels[place], **_row(names[arm], *(m[place, arm].item() for m in measures))})
    if None in table.labels:
        found.notices.append(f"{feature} has more values than are kept. The rest are together in {OTHER_VALUES}.")
    return found


def _by_day(experiment: Experiment, counts: Counts, first: date, last: date) -> Breakdown:
    if first > last:
        raise AdbanditError(f"The range of days starts on {first}, which is after its end on {last}.")
    names, totals = arm_names(experiment, counts), counts.totals
    found = Breakdown(experiment.name, "day", [], timezone=experiment.definition.timezone)
    undated = np.array([totals.impressions, totals.clicks, totals.conversions]).T
    undated_value = totals.value
    for day, arm, impressions, clicks, conversions, value in counts.days.rows():
        undated[arm] -= impressions, clicks, conversions
        undated_value[arm] -= value
        if first <= day <= last:
            found.rows.append({"day": str(day), **_row(names[arm], impressions, clicks, conversions, round(value, 6))})
    for arm in np.flatnonzero(undated.any(1)).tolist():
        found.undated.append(_row(names[arm], *undated[arm].tolist(), round(undated_value[arm].item(), 6)))
    if found.undated:
        impressions, clicks, _ = undated.sum(0).tolist()
        found.notices.append(
            f"{counted(impressions, 'impression')} and {counted(clicks, 'click')} were counted before the upgrade "
            "that began to keep days. They have no day, and are in no row."
        )
    return found


def _row(arm: str, *measures: float) -> Row:
    return {"arm": arm, **dict(zip(MEASURES, measures, strict=True))}


def _column_of(feature: str) -> str:
    return FEATURE_PREFIX * (feature in ("day", "slot", "arm", *MEASURES)) + feature


def _order(label: Cell) -> tuple[bool, int, str]:
    """Whole numbers by size, then text, then what has no value of its own."""
    text = str(label)
    return label in (None, OTHER_VALUES), len(text) if text.isdecimal() else 10**6, text
