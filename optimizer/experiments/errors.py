"""Why a change to the catalog was refused."""

from collections.abc import Iterable
from difflib import get_close_matches

from optimizer.errors import AdbanditError


class NotFound(AdbanditError):
    """There is no such experiment, ad or source."""


class Invalid(AdbanditError):
    """The definition is wrong, or the change is not allowed."""


class Conflict(AdbanditError):
    """Someone else changed it first."""


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
