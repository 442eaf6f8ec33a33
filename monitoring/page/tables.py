"""The report's rows by day, feature and slot, summed into tables that fit a page."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from monitoring.report.breakdown import FEATURE_PREFIX, MEASURES, Breakdown, Cell, Row, breakdown
from monitoring.report.report import Report, Timeline
from optimizer.experiments.experiment import Reward

MOST_VALUES = 8
MOST_ADS = 20


@dataclass
class Sum:
    impressions: float = 0
    clicks: float = 0
    conversions: float = 0
    value: float = 0

    def per_impression(self, reward: Reward) -> float:
        earned = {"click": self.clicks, "conversion": self.conversions, "value": self.value}[reward]
        return earned / self.impressions


class DayTables(NamedTuple):
    by_day: dict[Cell, Sum]
    by_ad: dict[Cell, Sum]
    total: Sum
    notices: list[str]


class Grid(NamedTuple):
    """The most shown ads against the most common values of a feature, or against slots."""

    by: str
    values: list[Cell]
    arms: list[Cell]
    sums: dict[tuple[Cell, Cell], Sum]
    # The pairs of value and ad where the report finds that ad the best.
    best: set[tuple[Cell, Cell]]
    is_whole: bool


def day_tables(days: Breakdown) -> DayTables:
    by_day, by_ad = _sums(days.rows, "day"), _sums(days.rows, "arm")
    total = Sum(*(sum(getattr(each, measure) for each in by_day.values()) for measure in MEASURES))
    return DayTables(by_day, by_ad, total, days.notices)


def grids(report: Report, timeline: Timeline) -> list[Grid]:
    """Only for what has had more than one value."""
    experiment = timeline.experiment
    kinds = [*(FEATURE_PREFIX + feature for feature in experiment.definition.context), "slot"]
    found = (_grid(report, breakdown(experiment, timeline.counts, by)) for by in kinds)
    return [grid for grid in found if len(grid.values) > 1]


def _grid(report: Report, table: Breakdown) -> Grid:
    by, by_value, by_ad = table.by, _sums(table.rows, table.by), _sums(table.rows, "arm")
    values, arms = _most_shown(by_value, MOST_VALUES), _most_shown(by_ad, MOST_ADS)
    return Grid(
        by,
        values,
        [arm.arm for arm in report.arms if arm.arm in arms],
        {(row[by], row["arm"]): _sum([row]) for row in table.rows if row[by] in values and row["arm"] in arms},
        {(found.context[by], found.best_arm) for found in report.audiences if found.context.keys() == {by}},
        len(values) == len(by_value) and len(arms) == len(by_ad),
    )


def _sums(rows: Iterable[Row], key: str) -> dict[Cell, Sum]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return {label: _sum(group) for label, group in groups.items()}


def _sum(rows: list[Row]) -> Sum:
    return Sum(*(sum(row[measure] for row in rows) for measure in MEASURES))  # type: ignore[misc]


def _most_shown(sums: dict[Cell, Sum], limit: int) -> list[Cell]:
    """In the order given, so that a live page holds still."""
    kept = dict(Counter({label: each.impressions for label, each in sums.items()}).most_common(limit))
    return [label for label in sums if label in kept]
