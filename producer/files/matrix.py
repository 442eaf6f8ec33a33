"""An outcome matrix: a row per visitor, a column per ad, and whether that visitor would click it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from optimizer.errors import AdbanditError
from optimizer.events.messages import Context
from producer.files.ads import Arms
from producer.files.columns import BadCell, FlagColumn, Flags, UserColumn, flag, is_flag
from producer.files.footer import without_footer
from producer.files.layout import Layout
from producer.files.names import squashed
from producer.files.numbers import equals
from producer.files.parsed import Digest, Notices, ParsedFile, check_size
from producer.files.rows import contexts_of, read_features
from producer.files.spool import Spool
from producer.files.table import Block, Row, Table, counted, listed, quoted

NEVER_AN_AD = re.compile(
    r"unnamed\d*|index|idx|row(number)?|(visitor|user|customer|session|visit|person)(id)?|id"
    r"|time(stamp)?|date(time)?|totals?|sum|notes?|remarks?|comments?"
)
# These label the visitor too, unless their cells go back and forth between 0 and 1.
SELDOM_AN_AD = re.compile(r"#?|no\.?|round|day", re.IGNORECASE)


class Visitors(NamedTuple):
    """`outcomes` is (visitors, arms). None stands for columns that the file lacks."""

    outcomes: Flags
    contexts: list[Context] | None = None
    users: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Matrix(ParsedFile):
    column_totals: tuple[int, ...]
    visitors: Spool[Visitors]

    def chunks(self) -> Iterator[Flags]:
        """Arrays of (visitors, arms)."""
        return (chunk.outcomes for chunk in self.visitors)


def read_matrix(layout: Layout) -> Matrix:
    table, roles, features = layout.table, layout.roles("matrix"), tuple(layout.features)
    ads = _ad_columns(layout, {*roles.values(), *layout.features.values()})
    arms = _arms(layout, ads)
    notices, digest, spool = Notices(), Digest(), Spool[Visitors]()
    rows, totals = 0, np.zeros(len(ads), np.int64)

    def sums_the_rest(row: Row) -> bool:
        cells = [row[index] for index in ads]
        return not all(map(is_flag, cells)) and all(map(equals, cells, totals.tolist(), strict=True))

    for block in without_footer(table, notices, sums_the_rest):
        outcomes = _outcomes(table, block, ads)
        rows += len(block)
        check_size(rows)
        totals += outcomes.sum(axis=0)
        digest.add({"outcomes": outcomes})
        users = UserColumn(table, roles["user"]).read(block) if roles else None
        spool.append(Visitors(outcomes, contexts_of(read_features(layout, block), features), users))
    others = [layout.name(index) for index in sorted(set(range(len(table.header))) - set(ads))]
    return Matrix(
        arms=arms,
        features=features,
        rows=rows,
        description=f"Read an outcome matrix of {counted(rows, 'visitor')} and {len(ads):,} ads"
        + (f" (not ads: {listed([name or 'unnamed' for name in others])})." if others else "."),
        notices=notices.sentences(),
        digest=digest.hex(arms),
        has_value=False,
        column_totals=tuple(totals.tolist()),
        visitors=spool,
    )


def _ad_columns(layout: Layout, taken: set[int]) -> list[int]:
    """Every column but those that describe the visitor."""
    columns = {i: list(filter(str.strip, layout.sample.column(i))) for i in range(len(layout.table.header))}
    columns = {
        i: cells for i, cells in columns.items() if i not in taken and not _labels_visitor(layout.name(i), cells)
    }
    flags = {i for i, cells in columns.items() if 2 * sum(map(is_flag, cells)) >= len(cells)}
    # Beside 'Ad 1', 'Ad 2' is an ad whatever it holds, so that bad cells are an error and not a lost ad.
    stems = {i: layout.name(i).rstrip("0123456789") for i in columns}
    ad_stems = {stems[i] for i in flags}
    ads = [i for i in columns if stems[i] in ad_stems]
    # A column of a few repeated words, beside only a few columns of 0 and 1, suggests a log.
    categories = [i for i, cells in columns.items() if i not in ads and 2 * len(set(cells)) <= len(cells)]
    if len(ads) < 2:
        raise layout.ask("the columns of the ad and the click are not clear", {})
    if len(ads) < 5 * len(categories) and not layout.options.shape:
        raise layout.ask(f"{quoted(layout.name(categories[0]))} could be the ad that was shown", {})
    return ads


def _labels_visitor(name: str, cells: list[str]) -> bool:
    if SELDOM_AN_AD.fullmatch(name):
        return not all(map(is_flag, cells)) or len(list(groupby(cells))) <= 2
    return bool(NEVER_AN_AD.fullmatch(squashed(name)))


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
            raise AdbanditError(f"line {line}, column {index + 1}: {quoted(header[index])} {problem}.") from None
    return tuple(arms.codes)


def _outcomes(table: Table, block: Block, ads: list[int]) -> Flags:
    cells = list(chain.from_iterable(map(itemgetter(*ads), block.rows)))
    try:
        flags = {cell: flag(cell) for cell in set(cells)}
    except BadCell as problem:
        row, position = divmod(list(map(is_flag, cells)).index(False), len(ads))
        raise FlagColumn(table, ads[position]).error(block, row, problem) from None
    return np.frombuffer(bytearray(map(flags.__getitem__, cells)), np.bool_).reshape(-1, len(ads))
