"""Keeps text as text in a spreadsheet. `restore(protect(text)) == text` for every text."""


def protect(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula, or a reader would trim."""
    return f"'{text}" if _at_risk(text) else text


def restore(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _at_risk(cell) else cell


def _at_risk(text: str) -> bool:
    # Looking past the text's own apostrophes keeps '=1 and =1 apart.
    core = text.lstrip("'")
    return core.startswith(("=", "+", "-", "@")) or core != core.strip()
