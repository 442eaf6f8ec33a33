"""Unicode has several ways to write one name: "é" may be one character, or "e" and an accent."""

from collections.abc import Collection
from unicodedata import normalize


def composed(name: str) -> str:
    """The form in which new names are stored."""
    return normalize("NFC", name)


def spelling(name: str, known: Collection[str]) -> str:
    """The name as `known` writes it, or else composed. Format 1 stored names in whatever form they came."""
    if name in known or name.isascii():
        return name
    wanted = composed(name)
    return wanted if wanted in known else next((other for other in known if composed(other) == wanted), wanted)
