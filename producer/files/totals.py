"""Totals: a row per ad, or per ad and day, with its impressions and clicks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optimizer.errors import AdbanditError
from optimizer.events.messages import Context
from optimizer.limits import MAX_ARMS
from producer.files.ads import ArmColumn
from producer.files.columns import Codes, Floats, TextColumn, is_blank, names_no_ad
from producer.files.footer import REASON, TOTAL, without_footer
from producer.files.layout import Layout
from producer.files.numbers import CONVERSIONS, COUNT, SUMMED_VALUE, NumberColumn, equals
from producer.files.parsed import Digest, Notices, check_size, optional_list, time_column
from producer.files.rows import RecordedFile, Rows, contexts_of, read_features
from producer.files.spool import Spool
from producer.files.table import Block, Row, counted, quoted

SOURCE_ROLES = {"arm", "impressions", "click", "value", "time", "test"}


class TotalsChunk(NamedTuple):
    """None stands for a column that the file lacks, or for a blank time."""

    arms: list[str]
    impressions: list[int]
    clicks: list[int]
    values: list[float] | None
    conversions: list[int] | None
    contexts: list[Context] | None
    times: list[int | None] | None
    tests: list[str] | None


@dataclass(frozen=True, kw_only=True)
class TotalsFile(RecordedFile):
    # The number of distinct tests, which is 1 where no column names them.
    tests: int

    def chunks(self, zone: tzinfo = UTC) -> Iterator[TotalsChunk]:
        names = np.array(self.arms, object)
        for arrays, texts in self.parts(zone):
            yield TotalsChunk(
                names[arrays["arm"]].tolist(),
                arrays["impressions"].astype(int).tolist(),
                arrays["click"].astype(int).tolist(),
                np.nan_to_num(arrays["value"]).tolist() if "value" in arrays else None,
                optional_list(arrays.get("conversions"), int),
                contexts_of(texts, self.features),
                optional_list(arrays.get("time"), int),
                texts["test"] if "test" in self.roles else None,
            )


def read_totals(layout: Layout) -> TotalsFile:
    parser, digest, spool = _Parser(layout), Digest(), Spool[Rows]()
    tests: set[str] = set()
    for block in without_footer(layout.table, parser.notices, parser.sums_the_rest):
        if block := parser.with_counts(block):
            arrays, texts = parser.arrays(block), read_features(layout, block)
            if parser.test:
                texts["test"] = parser.test.read(block)
                tests.update(texts["test"])
            digest.add({**arrays, **texts})
            spool.append(Rows.of(block, arrays, texts))
    parser.check_sums()
    arms = tuple(parser.arm.arms.codes)
    used = {role: index for role, index in parser.roles.items() if role in digest.filled}
    blank_values = parser.blank_values.sentences() if "value" in used else []
    return TotalsFile(
        arms=arms,
        features=tuple(layout.features),
        rows=parser.rows,
        description=f"Read {counted(parser.rows, 'row')} of totals: {layout.described(used)}.",
        notices=parser.notices.sentences() + blank_values + parser.arm.notices(),
        digest=digest.hex(arms),
        source=digest.hex(arms, SOURCE_ROLES),
        has_value="value" in used,
        has_local_times="time" in parser.times and parser.times["time"].is_local(layout.sample),
        tests=max(len(tests), 1),
        roles=frozenset(used),
        spool=spool,
    )


class _Parser:
    def __init__(self, layout: Layout) -> None:
        table, decimal = layout.table, layout.options.decimal
        self.roles = roles = layout.roles("totals")
        self.notices, self.blank_values = Notices(), Notices()
        self.arm = ArmColumn(layout, roles["arm"])
        self.impressions = NumberColumn(table, roles["impressions"], COUNT, decimal)
        self.clicks = NumberColumn(table, roles["click"], COUNT, decimal)
        quantities = {"value": SUMMED_VALUE, "conversions": CONVERSIONS}
        self.numbers = {r: NumberColumn(table, roles[r], what, decimal) for r, what in quantities.items() if r in roles}
        self.times = {role: time_column(layout, roles[role]) for role in ("time", "end") if role in roles}
        if "end" in roles:
            # A report for this month ends in the future.
            self.times["end"].latest = np.inf
        self.test = TextColumn(table, roles["test"]) if "test" in roles else None
        self.summary: Block | None = None
        self.rows = 0
        # Each ad's sums so far.
        self.shown, self.clicked, self.converted = np.zeros((3, MAX_ARMS))

    def sums_the_rest(self, row: Row) -> bool:
        name = self.arm.of_row(row).strip()
        # With only two rows above it, a new ad can match their sum by chance.
        unlabelled = is_blank(name) or (self.rows > 2 and name not in self.arm.arms.codes)
        return unlabelled and bool(self.shown.any()) and self._adds_up(row)

    def check_sums(self) -> None:
        # Meta's reports start with a row that has no ad and sums the others.
        if self.summary and not self._adds_up(self.summary.rows[0]):
            raise self.arm.error(self.summary, 0, "names no ad, and the row is not the total of the others")
        # Platforms book a click on the day it happens, so one row may well have more clicks than impressions.
        for name, code in self.arm.arms.codes.items():
            if self.clicked[code] > self.shown[code]:
                raise AdbanditError(
                    f"the ad {quoted(name)} has more clicks ({self.clicked[code]:,.0f}) than impressions "
                    f"({self.shown[code]:,.0f}) over all its rows. Check --click-column and --impressions-column."
                )

    def with_counts(self, block: Block) -> Block:
        """The rows that hold counts of their own."""
        block = self._without_subtotals(block)
        shown = self.impressions.cells(block)
        if blanks := set(filter(is_blank, set(shown))):
            pairs = zip(shown, self.clicks.cells(block), strict=True)
            empty = (impressions in blanks and is_blank(clicks) for impressions, clicks in pairs)
            block = self.notices.leave_out(block, empty, "as the impressions and clicks are blank")
        if block and not self.rows and not self.summary and names_no_ad(self.arm.of_row(block.rows[0])):
            self.summary, block = block[:1], block[1:]
            self.notices.add(f"left out, {REASON}", self.summary.lines)
        return block

    def arrays(self, block: Block) -> dict[str, NDArray[Any]]:
        arms = self.arm.read(block)
        # Platforms leave a count of zero blank.
        impressions, clicks = np.nan_to_num(self.impressions.read(block)), np.nan_to_num(self.clicks.read(block))
        self.rows += len(block)
        check_size(self.rows)
        np.add.at(self.shown, arms, impressions)
        np.add.at(self.clicked, arms, clicks)
        arrays = {role: column.read(block) for role, column in self.numbers.items()}
        arrays |= {role: column.read(block) for role, column in self.times.items()}
        if "conversions" in arrays:
            arrays["conversions"] = self._whole_conversions(block, arms, np.nan_to_num(arrays["conversions"]))
        if "value" in arrays:
            unvalued = block.only(np.isnan(arrays["value"]) & (arrays.get("conversions", clicks) > 0))
            self.blank_values.add("clicks with no value, taken as 0", unvalued.lines)
        return {"arm": arms, "impressions": impressions, "click": clicks, **arrays}

    def _whole_conversions(self, block: Block, arms: Codes, conversions: Floats) -> Floats:
        """Google shares a conversion among ads. Rounding each ad's running sum keeps its total right."""
        shared = conversions % 1 > 0
        self.notices.add("parts of a conversion, rounded so that each ad's total is kept", block.only(shared).lines)
        for row in np.flatnonzero(shared):
            before = self.converted[arms[row]]
            self.converted[arms[row]] += conversions[row]
            conversions[row] = round(self.converted[arms[row]]) - round(before)
        return conversions

    def _adds_up(self, row: Row) -> bool:
        impressions, clicks = row[self.impressions.index], row[self.clicks.index].strip() or "0"
        return equals(impressions, int(self.shown.sum())) and equals(clicks, int(self.clicked.sum()))

    def _without_subtotals(self, block: Block) -> Block:
        for index in {0, *(self.roles.get(role, 0) for role in ("arm", "time", "test"))}:
            cells = block.column(index)
            distinct = set(cells)
            # A pivot table writes 'beach Total' under the rows of 'beach'.
            named = {cell for cell in distinct if cell.endswith(" Total")}
            labels = {cell for cell in named if cell[:-6] in distinct or cell[:-6] in self.arm.arms.codes}
            if labels := labels.union(filter(TOTAL.fullmatch, distinct)):
                block = self.notices.leave_out(block, map(labels.__contains__, cells), REASON)
        if any(map(names_no_ad, set(block.column(self.arm.index)))):
            # Google writes 'Total: Account' in whichever column has room, and dashes in the ad's.
            labelled = (names_no_ad(row[self.arm.index]) and any(map(TOTAL.fullmatch, row)) for row in block.rows)
            block = self.notices.leave_out(block, labelled, REASON)
        return block
