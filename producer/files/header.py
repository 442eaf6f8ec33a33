"""Finds the header."""

from collections import Counter

from optimizer.errors import AdbanditError
from producer.files.columns import is_flag
from producer.files.names import ROLES, squashed
from producer.files.options import FileOptions
from producer.files.table import Row, Table, delimiter_of, first_rows
from producer.files.text_file import TextFile


def columns_named(wanted: str, header: Row) -> list[int]:
    """The columns with exactly this name, or failing that with a name spelled much like it."""
    exact = [i for i, name in enumerate(header) if name.strip() == wanted.strip()]
    return exact or [i for i, name in enumerate(header) if squashed(name) and squashed(name) == squashed(wanted)]


def find_table(text: TextFile, options: FileOptions) -> Table:
    delimiter = text.delimiter or delimiter_of(text)
    top = first_rows(text, delimiter)
    if not top:
        raise AdbanditError("the file is empty.")
    rows = [_trimmed(row) for row in top.rows]
    at = _named_header(rows, options)
    if at is None:
        at = _widest_header(rows)
    return Table(text, delimiter, rows[at], top.lines[at])


def _trimmed(row: Row) -> Row:
    row = [cell.removeprefix("\ufeff") for cell in row]
    while row and not row[-1].strip():
        row.pop()
    return row or [""]


def _named_header(rows: list[Row], options: FileOptions) -> int | None:
    for at, row in enumerate(rows[:30]):
        if _has("arm", row, options) and _has("click", row, options):
            return at
        if sum(map(is_flag, row)) > 1:
            break
    return None


def _has(role: str, row: Row, options: FileOptions) -> bool:
    if (wanted := options.column(role)) is not None:
        return bool(columns_named(wanted, row))
    return any(names.match(cell) for names in ROLES[role] for cell in row)


def _widest_header(rows: list[Row]) -> int:
    """The first row as wide as the table, other than a title such as 'Exported:,today'."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    for at, row in enumerate(rows):
        filled = [cell for cell in row if cell.strip()]
        title = bool(filled) and (filled[0].rstrip().endswith(":") or filled[0].startswith("sep="))
        if len(row) >= width and 2 * len(filled) > width and not title:
            return at
    return 0
