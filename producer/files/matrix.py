"""An outcome matrix: a row per visitor, a column per ad, and whether that visitor would click it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

import numpy as np

from optimizer.errors import AdbanditError
from producer.files.columns import Arms, BadCell, FlagColumn, Flags, flag, is_flag
from producer.files.footer import without_footer
from producer.files.layout import Layout
from producer.files.numbers import equals
from producer.files.parsed import Digest, Notices, ParsedFile, check_size
from producer.files.spool import Spool
from producer.files.table import Block, Row, Table, listed, quoted


@dataclass(frozen=True, kw_only=True)
class Matrix(ParsedFile):
    column_totals: tuple[int, ...]
    spool: Spool[Flags]

    def chunks(self) -> Iterator[Flags]:
        """Arrays of (visitors, arms)."""
        return iter(self.spool)


def read_matrix(layout: Layout) -> Matrix:
    layout.refuse_unused([], "matrix")
    table, ads = layout.table, layout.ad_columns()
    arms = _arms(layout, ads)
    notices, digest, spool = Notices(), Digest(), Spool[Flags]()
    rows, totals = 0, np.zeros(len(ads), np.int64)

    def sums_the_rest(row: Row) -> bool:
        cells = [row[index] for index in ads]
        return not all(map(is_flag, cells)) and all(map(equals, cells, totals.tolist()))

    for block in without_footer(table, notices, sums_the_rest):
        outcomes = _outcomes(table, block, ads)
        rows += len(block)
        check_size(rows)
        totals += outcomes.sum(axis=0)
        digest.add({"outcomes": outcomes})
        spool.append(outcomes)
    others = [layout.name(index) for index in sorted(set(range(len(table.header))) - set(ads))]
    return Matrix(
        arms=arms,
        rows=rows,
        description=f"Read an outcome matrix of {rows:,} visitors, with a column for each of {len(ads):,} ads"
        + (f" (not ads: {listed([name or 'unnamed' for name in others])})." if others else "."),
        notices=notices.sentences(),
        digest=digest.hex(arms),
        has_value=False,
        column_totals=tuple(totals.tolist()),
        spool=spool,
    )


def _arms(layout: Layout, ads: list[int]) -> tuple[str, ...]:
    header, line = layout.table.header, layout.table.header_line
    if all(is_flag(header[index]) for index in ads) and not (layout.options.shape and len(ads) == 2):
        raise AdbanditError(f"line {line} holds outcomes, not names. Add a header that names each ad.")
    arms = Arms()
    for position, index in enumerate(ads):
        try:
            if arms.code(header[index]) != position:
                raise BadCell("names two columns")
        except BadCell as problem:
            raise AdbanditError(
                f"line {line}, column {index + 1}: {quoted(header[index])} {problem}."
            ) from None
    return tuple(arms.codes)


def _outcomes(table: Table, block: Block, ads: list[int]) -> Flags:
    cells = list(chain.from_iterable(map(itemgetter(*ads), block.rows)))
    try:
        flags = {cell: flag(cell) for cell in set(cells)}
    except BadCell as problem:
        row, position = divmod(list(map(is_flag, cells)).index(False), len(ads))
        raise FlagColumn(table, ads[position]).error(block, row, problem) from None
    return np.frombuffer(bytearray(map(flags.__getitem__, cells)), np.bool_).reshape(-1, len(ads))
