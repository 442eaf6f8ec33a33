"""A log: a row per impression, with the ad that was shown and whether it was clicked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from optimizer.errors import AdbanditError
from optimizer.model.messages import Group
from producer.files.columns import ArmColumn, BadCell, Codes, Column, FlagColumn, Flags, Floats, TextColumn
from producer.files.footer import without_footer
from producer.files.layout import Layout
from producer.files.numbers import COUNT, PROBABILITY, VALUE, NumberColumn, equals
from producer.files.parsed import Digest, Notices, ParsedFile, check_size, optional_list, time_column
from producer.files.repeats import Hashes, Repeats, hashes
from producer.files.spool import Spool
from producer.files.table import Block, Row, quoted
from producer.files.times import TimeColumn

GROUPS = {"bandit": 0.0, "holdout": 1.0, "": np.nan}


class LogChunk(NamedTuple):
    """None stands for a column that the file lacks, or for a blank cell. Only clicks have a value."""

    arms: list[str]
    clicks: list[bool]
    ids: list[str | None] | None
    times: list[int | None] | None
    values: list[float | None] | None
    probabilities: list[float | None] | None
    groups: list[Group | None] | None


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


@dataclass(frozen=True, kw_only=True)
class Log(ParsedFile):
    roles: frozenset[str]
    spool: Spool[Rows]

    def chunks(self) -> Iterator[LogChunk]:
        names = np.array(self.arms, object)
        groups = np.array(["bandit", "holdout", None], object)
        for rows in self.spool:
            arrays = {role: cells for role, cells in rows.arrays.items() if role in self.roles}
            if "value" in arrays:
                arrays["value"] = np.where(arrays["click"], np.nan_to_num(arrays["value"]), np.nan)
            yield LogChunk(
                names[arrays["arm"]].tolist(),
                arrays["click"].tolist(),
                [id or None for id in rows.ids()] if "id" in self.roles else None,
                optional_list(arrays["time"], int) if "time" in arrays else None,
                optional_list(arrays["value"], float) if "value" in arrays else None,
                optional_list(arrays["probability"], float) if "probability" in arrays else None,
                groups[np.nan_to_num(arrays["group"], nan=2).astype(int)].tolist()
                if "group" in arrays
                else None,
            )

    def column(self, role: str) -> NDArray[Any] | None:
        """A whole column in memory: arm, click, time, value, probability or group (1 for the holdout)."""
        return np.concatenate([rows.arrays[role] for rows in self.spool]) if role in self.roles else None


def read_log(layout: Layout) -> Log:
    parser, repeats, digest, spool = _Parser(layout), Repeats(), Digest(), Spool[Rows]()
    count = 0
    for block in without_footer(layout.table, parser.notices, parser.sums_the_rest):
        if block := parser.single_impressions(block):
            ids = parser.ids.read(block) if parser.ids else []
            rows = Rows(_line_numbers(block), parser.arrays(block), msgspec.json.encode(ids))
            count += len(block)
            check_size(count)
            repeats.add(ids)
            digest.add({**rows.arrays, "id": ids})
            spool.append(rows)
    if len(suspects := repeats.suspects()):
        unique = _without_copies(spool, suspects, layout.name(parser.roles["id"]), parser.notices)
        count, digest, spool = 0, Digest(), Spool[Rows]()
        for rows in unique:
            count += len(rows.lines)
            digest.add({**rows.arrays, "id": rows.ids()})
            spool.append(rows)
    arms = tuple(parser.arm.arms.codes)
    used = {role: index for role, index in parser.roles.items() if role in digest.filled}
    blank_values = parser.blank_values.sentences() if "value" in used else []
    return Log(
        arms=arms,
        rows=count,
        description=f"Read a log of {count:,} impressions: {layout.described(used)}.",
        notices=parser.notices.sentences() + blank_values + parser.arm.arms.notices(),
        digest=digest.hex(arms),
        has_value="value" in used,
        roles=frozenset(used),
        spool=spool,
    )


def _line_numbers(block: Block) -> NDArray[np.int64]:
    lines = block.lines
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)


class _Parser:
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
        self.counts = (
            NumberColumn(table, roles["impressions"], COUNT, decimal) if "impressions" in roles else None
        )
        self.group = None
        group = layout.named("group")
        if (
            group is not None
            and group not in roles.values()
            and set(layout.sample.column(group)) <= set(GROUPS)
        ):
            self.group = Column(table, roles.setdefault("group", group))
        self.clicks = 0

    def sums_the_rest(self, row: Row) -> bool:
        return (self.clicks > 1 or not row[self.arm.index].strip()) and equals(
            row[self.click.index], self.clicks
        )

    def single_impressions(self, block: Block) -> Block:
        """An export marks the totals that warm-started it by a count, with no id and no probability."""
        if self.counts is None:
            return block
        if marks := [self.roles[role] for role in ("id", "probability") if role in self.roles]:
            bulk = (
                not any(cell.strip() for cell in cells)
                for cells in zip(*map(block.column, marks), strict=True)
            )
            block = self.notices.leave_out(block, bulk, "as totals and not single impressions")
        if block:
            self.counts.require(
                block, self.counts.read(block) == 1, "is not 1, as in a log. See --shape totals"
            )
        return block

    def arrays(self, block: Block) -> dict[str, Codes | Flags | Floats]:
        arms, clicks = self.arm.read(block), self.click.read(block)
        self.clicks += int(clicks.sum())
        numbers = {role: column.read(block) for role, column in self.numbers.items()}
        if (values := numbers.get("value")) is not None:
            lines = _line_numbers(block)
            self.notices.add(
                "a value with no click, which is not counted", lines[~clicks & (values > 0)].tolist()
            )
            self.blank_values.add(
                "a click with no value, taken as 0", lines[clicks & np.isnan(values)].tolist()
            )
            values[~clicks] = np.nan
        if self.group:
            numbers["group"] = np.array(self.group.convert(block, self.group.cells(block), _group))
        return {"arm": arms, "click": clicks, **numbers}


def _group(cell: str) -> float:
    if cell not in GROUPS:
        raise BadCell("is neither bandit nor holdout")
    return GROUPS[cell]


def _without_copies(spool: Spool[Rows], suspects: Hashes, column: str, notices: Notices) -> Iterator[Rows]:
    """A row that repeats another exactly counts once. Rows that share an id and differ are refused."""
    seen: dict[str, tuple[int, bytes]] = {}
    for rows in spool:
        ids, keep = rows.ids(), np.ones(len(rows.lines), np.bool_)
        cells = np.nan_to_num(np.column_stack(list(rows.arrays.values())), nan=-1)
        hashed = hashes(ids)
        for at in np.flatnonzero(
            suspects.take(suspects.searchsorted(hashed), mode="clip") == hashed
        ).tolist():
            line, content = int(rows.lines[at]), cells[at].tobytes()
            first_line, first_content = seen.setdefault(ids[at], (line, content))
            if content != first_content:
                raise AdbanditError(
                    f"line {line}, column {quoted(column)}: {quoted(ids[at])} is also the id of a different "
                    f"row, on line {first_line}. An id names one ad view. If each row is a view of its own, "
                    "pass --id-column none."
                )
            keep[at] = line == first_line
        notices.add("left out, as a copy of an earlier row with the same id", rows.lines[~keep].tolist())
        if keep.any():
            yield rows.only(keep)
