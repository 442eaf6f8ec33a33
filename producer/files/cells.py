"""Keeps text as text in a spreadsheet. `restore(protect(text)) == text` for every text."""

import re
from collections.abc import Sequence
from typing import Any

_FORMULA_SIGNS = ("=", "+", "-", "@")
# In texts that each follow a NUL, the start or the end of one that may be at risk.
_SUSPECT = re.compile(rf"\0(?:['\s{re.escape(''.join(_FORMULA_SIGNS))}]|(?<=\s\0))")


def protect(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula, or a reader would trim."""
    return f"'{text}" if _at_risk(text) else text


def protect_column(cells: Sequence[Any]) -> Sequence[Any]:
    """Cells that are not text stay as they are. Most columns need nothing, which one search shows."""
    if not _SUSPECT.search("\0".join(["", *[cell for cell in cells if isinstance(cell, str)], ""])):
        return cells
    return [protect(cell) if isinstance(cell, str) else cell for cell in cells]


def restore(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _at_risk(cell) else cell


def _at_risk(text: str) -> bool:
    # Looking past the text's own apostrophes keeps '=1 and =1 apart.
    core = text.lstrip("'")
    return core.startswith(_FORMULA_SIGNS) or core != core.strip()
