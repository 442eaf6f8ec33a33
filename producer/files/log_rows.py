"""Parses a log's rows, a block at a time."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from producer.files.columns import ArmColumn, BadCell, Codes, Column, FlagColumn, Flags, Floats, TextColumn
from producer.files.layout import Layout
from producer.files.numbers import COUNT, PROBABILITY, VALUE, NumberColumn, equals
from producer.files.parsed import Notices, time_column
from producer.files.table import Block, Row
from producer.files.times import TimeColumn

GROUPS = {"bandit": 0.0, "holdout": 1.0, "": np.nan}


@dataclass(frozen=True)
class Rows:
    """Parsed rows: arrays by role, in which an arm is its index and a blank is NaN."""

    lines: NDArray[np.int64]
    arrays: dict[str, NDArray[Any]]
    # As JSON, which is much quicker to store than a list of strings.
    packed_ids: bytes

    def ids(self) -> list[str]:
        return msgspec.json.decode(self.packed_ids, type=list[str])

    def only(self, keep: Flags) -> "Rows":
        ids = msgspec.json.encode(list(compress(self.ids(), keep)))
        return Rows(self.lines[keep], {role: cells[keep] for role, cells in self.arrays.items()}, ids)


def line_numbers(block: Block) -> NDArray[np.int64]:
    lines = block.lines
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)


class LogParser:
    def __init__(self, layout: Layout) -> None:
        table, decimal = layout.table, layout.options.decimal
        self.roles = roles = layout.roles("log")
        self.notices, self.blank_values = Notices(), Notices()
        self.arm = ArmColumn(table, roles["arm"])
        self.click = FlagColumn(table, roles["click"])
        self.ids = TextColumn(table, roles["id"]) if "id" in roles else None
        self.numbers: dict[str, NumberColumn | TimeColumn] = {
            role: NumberColumn(table, roles[role], quantity, decimal)
            for role, quantity in [("value", VALUE), ("probability", PROBABILITY)]
            if role in roles
        }
        if "time" in roles:
            self.numbers["time"] = time_column(layout, roles["time"])
        self.counts = NumberColumn(table, roles["impressions"], COUNT, decimal) if "impressions" in roles else None
        self.group = None
        group = layout.named("group")
        if group is not None and group not in roles.values() and set(layout.sample.column(group)) <= set(GROUPS):
            self.group = Column(table, roles.setdefault("group", group))
        self.marks = [index for index in map(layout.named, ("id", "probability")) if index is not None]
        self.clicks = 0

    def sums_the_rest(self, row: Row) -> bool:
        return (self.clicks > 1 or not row[self.arm.index].strip()) and equals(row[self.click.index], self.clicks)

    def single_impressions(self, block: Block) -> Block:
        """An export marks the totals that warm-started it by a count, with no id and no probability."""
        if self.counts is None:
            return block
        if len(self.marks) == 2:
            bulk = (not (id + chance).strip() for id, chance in zip(*map(block.column, self.marks), strict=True))
            block = self.notices.leave_out(block, bulk, "as totals and not single impressions")
        if block:
            self.counts.require(block, self.counts.read(block) == 1, "is not 1, as in a log. See --shape totals")
        return block

    def arrays(self, block: Block) -> dict[str, Codes | Flags | Floats]:
        arms, clicks = self.arm.read(block), self.click.read(block)
        self.clicks += int(clicks.sum())
        numbers = {role: column.read(block) for role, column in self.numbers.items()}
        if (values := numbers.get("value")) is not None:
            lines = line_numbers(block)
            self.notices.add("a value with no click, which is not counted", lines[~clicks & (values > 0)].tolist())
            self.blank_values.add("a click with no value, taken as 0", lines[clicks & np.isnan(values)].tolist())
            values[~clicks] = np.nan
        if self.group:
            numbers["group"] = np.array(self.group.convert(block, self.group.cells(block), _group))
        return {"arm": arms, "click": clicks, **numbers}


def _group(cell: str) -> float:
    if cell not in GROUPS:
        raise BadCell("is neither bandit nor holdout")
    return GROUPS[cell]
