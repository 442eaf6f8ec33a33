"""Rows of totals that a spreadsheet or a report adds under the data."""

import re
from collections.abc import Callable, Iterator

from producer.files.columns import is_blank
from producer.files.parsed import Notices
from producer.files.table import Block, Row, Table

TOTAL = re.compile(
    r"\s*(?:(?:grand |sub-? ?|overall |report )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|insgesamt"
    r"|total général|total general|total geral|totale|totaal|合計|総計)\s*(?:(?:[:：]|[-—(] ?all\b|of \d).*)?",
    re.IGNORECASE,
)
AVERAGE = re.compile(r"\s*(?:average|avg|mean|ctr)\s*:?", re.IGNORECASE)
REASON = "as a row of totals"
FOOTER_ROWS = 12


def without_footer(table: Table, notices: Notices, sums_the_rest: Callable[[Row], bool]) -> Iterator[Block]:
    """The table's blocks. `sums_the_rest` is asked about the last row once all others have been taken."""
    held = Block([], [])
    for block in table.blocks():
        if len(block) < 2 * FOOTER_ROWS and len(held) < 10_000:
            held = Block.joined([held, block])
            continue
        if held:
            yield held
        held = block
    end = len(held)
    while end > max(1, len(held) - FOOTER_ROWS) and _is_labelled(held.rows[end - 1], held[: end - 1]):
        end -= 1
    notices.add(f"left out, {REASON}", held.lines[end:])
    if end > 1:
        yield held[: end - 1]
    if end and (last := notices.leave_out(held[end - 1 : end], [sums_the_rest(held.rows[end - 1])], REASON)):
        yield last


def _is_labelled(row: Row, above: Block) -> bool:
    """A 'Total' that also stands higher in its column is data, such as an ad of that name."""
    for index, cell in enumerate(row[: min(map(len, above.rows))]):
        if not is_blank(cell) and not cell.isdigit():
            return bool(TOTAL.fullmatch(cell) or AVERAGE.fullmatch(cell)) and cell not in above.column(index)
    return False
