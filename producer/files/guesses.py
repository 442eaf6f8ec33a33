"""Guesses from the cells which columns a user would choose. A guess is only ever suggested, never acted on."""

import re

from producer.files.columns import is_blank, is_flag
from producer.files.table import Block, Row

NO_GUESS = "NAME"
WHOLE = re.compile(r"\s*(\d+|\d{1,3}([,.\s]\d{3})+)\s*")
WORD = re.compile(r"[^\W\d]")


def guess_columns(header: Row, sample: Block, chosen: dict[str, int]) -> dict[str, str]:
    """A column's name for each needed role that is not yet `chosen`."""
    columns = {
        name.strip(): cells
        for index, name in enumerate(header)
        if index not in chosen.values() and (cells := [cell for cell in sample.column(index) if not is_blank(cell)])
    }
    flags = [name for name, cells in columns.items() if all(map(is_flag, cells))]
    counts = [name for name, cells in columns.items() if name not in flags and all(map(WHOLE.fullmatch, cells))]
    counts.sort(key=lambda name: -sum(int(re.sub(r"\D", "", cell)[:18]) for cell in columns[name]))
    words = [name for name, cells in columns.items() if name not in flags and all(map(WORD.search, cells))]
    words.sort(key=lambda name: (len(set(columns[name])) == 1, len(set(columns[name]))))
    likely = {"arm": words}
    if "impressions" in chosen:
        likely["click"] = counts + flags
    elif len(counts) > 1 and not flags and "click" not in chosen:
        likely |= {"impressions": counts, "click": counts[1:]}
    else:
        likely["click"] = flags[::-1]
    missing = {role: names for role, names in likely.items() if role not in chosen} or {"impressions": counts}
    return {role: next(iter(names), NO_GUESS) for role, names in missing.items()}
