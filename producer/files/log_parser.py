"""Parses a log's rows, a block at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optimizer.events.visitors import read_audience_field
from producer.files.ads import ArmColumn
from producer.files.columns import BadCell, Column, FlagColumn, IdColumn, UserColumn, flag, is_blank, is_flag
from producer.files.layout import Layout
from producer.files.numbers import COUNT, PROBABILITY, SLOT, VALUE, NumberColumn, equals, number
from producer.files.parsed import Notices, time_column
from producer.files.rows import Rows, line_numbers, read_features
from producer.files.table import Block, Row

GROUPS = {"bandit": 0.0, "holdout": 1.0, "": np.nan}
MOST_CONVERSIONS = 1000


class LogParser:
    def __init__(self, layout: Layout) -> None:
        table, decimal = layout.table, layout.options.decimal
        self.layout = layout
        self.roles = roles = layout.roles("log")
        self.notices, self.blank_values = Notices(), Notices()
        self.arm = ArmColumn(layout, roles["arm"])
        self.click = FlagColumn(table, roles["click"])
        self.time = time_column(layout, roles["time"]) if "time" in roles else None
        quantities = {"value": VALUE, "probability": PROBABILITY, "slot": SLOT}
        self.numbers = {r: NumberColumn(table, roles[r], what, decimal) for r, what in quantities.items() if r in roles}
        self.texts = {r: kind(table, roles[r]) for r, kind in (("id", IdColumn), ("user", UserColumn)) if r in roles}
        self.counts = NumberColumn(table, roles["impressions"], COUNT, decimal) if "impressions" in roles else None
        self.marks = [index for index in map(layout.named, ("id", "probability")) if index is not None]
        self.clicks = 0

    def sums_the_rest(self, row: Row) -> bool:
        return (self.clicks > 1 or not row[self.arm.index].strip()) and equals(row[self.click.index], self.clicks)

    def single_impressions(self, block: Block) -> Block:
        """In an export, a row with no id and no probability holds totals. Those rows are left out."""
        if self.counts is None:
            return block
        if len(self.marks) == 2:
            bulk = (not (id + chance).strip() for id, chance in zip(*map(block.column, self.marks), strict=True))
            block = self.notices.leave_out(block, bulk, "as totals and not single impressions")
        if block:
            self.counts.require(block, self.counts.read(block) == 1, "is not 1, as in a log. See --shape totals")
        return block

    def rows(self, block: Block) -> Rows:
        arrays: dict[str, NDArray[Any]] = {"arm": self.arm.read(block), "click": self.click.read(block)}
        self.clicks += int(arrays["click"].sum())
        arrays |= {role: column.read(block) for role, column in self.numbers.items()}
        if self.time:
            arrays["time"] = self.time.read(block)
        for role, parse in (("conversions", _conversions), ("group", _group), ("sticky", _sticky)):
            if role in self.roles:
                arrays[role] = np.array(self._converted(block, role, parse))
        if "value" in arrays:
            self._drop_unearned_values(arrays, line_numbers(block))
        texts = {role: column.read(block) for role, column in self.texts.items()}
        if "audience" in self.roles:
            texts["audience"] = self._converted(block, "audience", _audience)
        return Rows.of(block, arrays, texts | read_features(self.layout, block))

    def _converted(self, block: Block, role: str, parse: Callable[[str], Any]) -> list[Any]:
        column = Column(self.layout.table, self.roles[role])
        return column.convert(block, column.cells(block), parse)

    def _drop_unearned_values(self, arrays: dict[str, NDArray[Any]], lines: NDArray[np.int64]) -> None:
        values, converted = arrays["value"], arrays.get("conversions", 0) > 0
        earned = arrays["click"] | converted
        self.notices.add("a value with no click, which is not counted", lines[~earned & (abs(values) > 0)].tolist())
        if "conversions" not in arrays:
            self.blank_values.add("a click with no value, taken as 0", lines[earned & np.isnan(values)].tolist())
        values[~earned] = np.nan


def _conversions(cell: str) -> float:
    if is_blank(cell) or is_flag(cell):
        return float(not is_blank(cell) and flag(cell))
    count = number(cell.strip().replace(",", "."), "point")
    if count is None or not 0 <= count <= MOST_CONVERSIONS or count % 1:
        raise BadCell(
            f"is not a number of conversions from 0 to {MOST_CONVERSIONS:,}. Do without with --conversions-column",
            conversions_column="none",
        )
    return float(count)


def _group(cell: str) -> float:
    if cell not in GROUPS:
        raise BadCell("is neither bandit nor holdout")
    return GROUPS[cell]


def _sticky(cell: str) -> float:
    return 1.0 if not is_blank(cell) and flag(cell) else np.nan


def _audience(cell: str) -> str:
    try:
        if cell := cell.strip():
            read_audience_field(cell)
    except ValueError:
        raise BadCell("is not the audience of a decision") from None
    return cell
