"""Totals: a row per ad, or per ad and day, with its impressions and clicks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from producer.files.columns import ArmColumn, TextColumn, is_blank
from producer.files.footer import REASON, TOTAL, without_footer
from producer.files.layout import Layout
from producer.files.numbers import COUNT, SUMMED_VALUE, NumberColumn, equals
from producer.files.parsed import Digest, Notices, ParsedFile, check_size, optional_list, time_column
from producer.files.spool import Spool
from producer.files.table import Block, Row, counted


class TotalsChunk(NamedTuple):
    """None stands for a column that the file lacks, or for a blank time."""

    arms: list[str]
    impressions: list[int]
    clicks: list[int]
    values: list[float] | None
    times: list[int | None] | None
    tests: list[str] | None


@dataclass(frozen=True, kw_only=True)
class TotalsFile(ParsedFile):
    # The number of distinct tests, which is 1 where no column names them.
    tests: int
    roles: frozenset[str]
    spool: Spool[tuple[dict[str, NDArray[Any]], list[str]]]

    def chunks(self) -> Iterator[TotalsChunk]:
        names = np.array(self.arms, object)
        for arrays, tests in self.spool:
            yield TotalsChunk(
                names[arrays["arm"]].tolist(),
                arrays["impressions"].astype(int).tolist(),
                arrays["click"].astype(int).tolist(),
                np.nan_to_num(arrays["value"]).tolist() if "value" in self.roles else None,
                optional_list(arrays["time"], int) if "time" in self.roles else None,
                tests if "test" in self.roles else None,
            )


def read_totals(layout: Layout) -> TotalsFile:
    parser, digest = _Parser(layout), Digest()
    spool = Spool[tuple[dict[str, NDArray[Any]], list[str]]]()
    tests: set[str] = set()
    for block in without_footer(layout.table, parser.notices, parser.sums_the_rest):
        if block := parser.with_counts(block):
            arrays, names = parser.arrays(block), parser.test.read(block) if parser.test else []
            tests.update(names)
            digest.add({**arrays, "test": names})
            spool.append((arrays, names))
    parser.check_summary()
    arms = tuple(parser.arm.arms.codes)
    used = {role: index for role, index in parser.roles.items() if role in digest.filled}
    blank_values = parser.blank_values.sentences() if "value" in used else []
    return TotalsFile(
        arms=arms,
        rows=parser.rows,
        description=f"Read {counted(parser.rows, 'row')} of totals: {layout.described(used)}.",
        notices=parser.notices.sentences() + blank_values + parser.arm.arms.notices(),
        digest=digest.hex(arms),
        has_value="value" in used,
        tests=max(len(tests), 1),
        roles=frozenset(used),
        spool=spool,
    )


class _Parser:
    def __init__(self, layout: Layout) -> None:
        table, decimal = layout.table, layout.options.decimal
        self.roles = roles = layout.roles("totals")
        self.notices, self.blank_values = Notices(), Notices()
        self.arm = ArmColumn(table, roles["arm"])
        self.impressions = NumberColumn(table, roles["impressions"], COUNT, decimal)
        self.clicks = NumberColumn(table, roles["click"], COUNT, decimal)
        self.value = NumberColumn(table, roles["value"], SUMMED_VALUE, decimal) if "value" in roles else None
        self.time = time_column(layout, roles["time"]) if "time" in roles else None
        self.test = TextColumn(table, roles["test"]) if "test" in roles else None
        self.summary: Block | None = None
        self.rows = self.impressions_so_far = self.clicks_so_far = 0

    def sums_the_rest(self, row: Row) -> bool:
        name = row[self.arm.index].strip()
        # With only two rows above it, a new ad can match their sum by chance.
        unlabelled = is_blank(name) or (self.rows > 2 and name not in self.arm.arms.codes)
        return unlabelled and self.impressions_so_far > 0 and self._adds_up(row)

    def check_summary(self) -> None:
        """A first row with no ad, as Meta's reports have, must be the total of the others."""
        if self.summary and not self._adds_up(self.summary.rows[0]):
            raise self.arm.error(self.summary, 0, "names no ad, and the row is not the total of the others")

    def _adds_up(self, row: Row) -> bool:
        impressions, clicks = row[self.impressions.index], row[self.clicks.index]
        return equals(impressions, self.impressions_so_far) and equals(clicks, self.clicks_so_far)

    def _without_subtotals(self, block: Block) -> Block:
        for index in {0, *(self.roles.get(role, 0) for role in ("arm", "time", "test"))}:
            cells = block.column(index)
            distinct = set(cells)
            # A pivot table writes 'beach Total' under the rows of 'beach'.
            named = {cell for cell in distinct if cell.endswith(" Total")}
            labels = {cell for cell in named if cell[:-6] in distinct or cell[:-6] in self.arm.arms.codes}
            if labels := labels.union(filter(TOTAL.fullmatch, distinct)):
                block = self.notices.leave_out(block, map(labels.__contains__, cells), REASON)
        return block

    def with_counts(self, block: Block) -> Block:
        """The rows that hold counts of their own."""
        block = self._without_subtotals(block)
        shown = self.impressions.cells(block)
        if blanks := set(filter(is_blank, set(shown))):
            pairs = zip(shown, self.clicks.cells(block), strict=True)
            empty = (impressions in blanks and is_blank(clicks) for impressions, clicks in pairs)
            block = self.notices.leave_out(block, empty, "as the impressions and clicks are blank")
        if block and not self.rows and not self.summary and not block.rows[0][self.arm.index].strip():
            self.summary, block = block[:1], block[1:]
            self.notices.add(f"left out, {REASON}", self.summary.lines)
        return block

    def arrays(self, block: Block) -> dict[str, NDArray[Any]]:
        arms, impressions, clicks = (
            self.arm.read(block),
            self.impressions.read(block),
            self.clicks.read(block),
        )
        self.impressions.require(block, ~np.isnan(impressions), "gives no impressions for the row's clicks")
        self.clicks.require(block, ~np.isnan(clicks), "gives no clicks. Write 0 if there were none")
        self.clicks.require(block, clicks <= impressions, "is more clicks than the row has impressions")
        self.rows += len(block)
        check_size(self.rows)
        self.impressions_so_far += int(impressions.sum())
        self.clicks_so_far += int(clicks.sum())
        extras = {"value": self.value, "time": self.time}
        arrays = {role: column.read(block) for role, column in extras.items() if column}
        if self.value:
            unvalued = block.only(np.isnan(arrays["value"]) & (clicks > 0))
            self.blank_values.add("clicks with no value, taken as 0", unvalued.lines)
        return {"arm": arms, "impressions": impressions, "click": clicks, **arrays}
