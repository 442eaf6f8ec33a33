"""Finds the header, and what its names usually stand for."""

import re
import unicodedata
from collections import Counter

from optimizer.errors import AdbanditError
from producer.files.columns import is_flag
from producer.files.options import FileOptions
from producer.files.source import Source
from producer.files.table import Row, Table, delimiter_of, first_rows

_COUNT = "(?:numberof|noof|num|of|n|total|sumof)?(?:{})(?:count)?"
_NAMED = "(?:{})(?:name|id|title|shown)?"
# Patterns for a name's lower-case letters and digits. A role's later patterns apply only if no earlier does.
ROLES = {
    "arm": [
        _NAMED.format("arm|ad|advert|advertisement|creative|variant|variation|banner")
        + "|(?:shown|chosen|selected|served)(?:ad|arm)",
        _NAMED.format("item|headline|treatment|version"),
        _NAMED.format("adgroup|adset|lineitem|action"),
        _NAMED.format("campaign|group|testgroup"),
    ],
    "click": [
        _COUNT.format("(?:is|was|has|did|ad|link|website)?click(?:s|ed)?(?:onad|through|throughs)?"),
        "reward|converted|conversions?|outcome",
    ],
    "impressions": [_COUNT.format("impressions?|imprs?|imps"), _COUNT.format("views|displays|trials")],
    "time": [
        "(?:event|impression)?(?:timestamp|datetime|ts)(?:utc|ms)?|(?:event|impression)time|(?:shown|served)at",
        "(?:event)?date|day|reportingstarts",
        "time(?:utc)?|createdat",
    ],
    "id": ["(?:impression|imp|view)id", "(?:event|request)id", "id"],
    "value": ["(?:click|conversion|conv|purchase|order)?value|(?:total)?revenue(?:usd|eur|gbp)?"],
    "probability": ["(?:action|logging)?(?:probability|prob|propensity(?:score)?)|pscore"],
    "test": ["(?:test|experiment)(?:id|name)?"],
}


def squashed(name: str) -> str:
    """'Revenue (USD)' and ' revenue' both become 'revenue'."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def candidates(role: str, header: Row, options: FileOptions) -> list[int]:
    """The columns with an equal claim to a role."""
    names = [squashed(name) for name in header]
    if (wanted := options.column(role)) is not None:
        exact = [i for i, name in enumerate(header) if name.strip() == wanted.strip()]
        return exact or [i for i, name in enumerate(names) if name and name == squashed(wanted)]
    for pattern in ROLES[role]:
        if found := [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return found
    return []


def find_table(source: Source, options: FileOptions) -> Table:
    delimiter = options.delimiter or delimiter_of(source)
    top = first_rows(source, delimiter)
    if not top:
        raise AdbanditError("the file is empty.")
    rows = [_trimmed(row) for row in top.rows]
    at = _named_header(rows, options)
    if at is None:
        at = _widest_header(rows)
    return Table(source, delimiter, rows[at], top.lines[at])


def _trimmed(row: Row) -> Row:
    row = [cell.removeprefix("\ufeff") for cell in row]
    while row and not row[-1].strip():
        row.pop()
    return row or [""]


def _named_header(rows: list[Row], options: FileOptions) -> int | None:
    for at, row in enumerate(rows[:30]):
        if candidates("arm", row, options) and candidates("click", row, options):
            return at
        if sum(map(is_flag, row)) > 1:
            break
    return None


def _widest_header(rows: list[Row]) -> int:
    """The first row as wide as the table, other than a title such as 'Exported:,today'."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    for at, row in enumerate(rows):
        filled = [cell for cell in row if cell.strip()]
        title = bool(filled) and (filled[0].rstrip().endswith(":") or filled[0].startswith("sep="))
        if len(row) >= width and 2 * len(filled) > width and not title:
            return at
    return 0
