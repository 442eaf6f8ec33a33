"""Names as the charts show them."""

import html
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from os.path import commonprefix

from rich.cells import cell_len

from monitoring.page.text import reorders_text

LABEL_WIDTH = 20
HOVER_WIDTH = 36
MOST_PIECES = 3
SEPARATORS = " _-|/.:"


def literal(name: str) -> str:
    """Plotly reads tags and entities in every label, and fills in `%{...}` in some."""
    escaped = html.escape(name, quote=False).replace("%{", "%&#123;")
    return f"\N{FIRST STRONG ISOLATE}{escaped}\N{POP DIRECTIONAL ISOLATE}" if reorders_text(name) else escaped


def hover(name: str, *lines: str) -> str:
    title = "<br>".join(map(literal, textwrap.wrap(name, HOVER_WIDTH)))
    return "<br>".join([f"<b>{title}</b>", *map(literal, lines)])


def short_labels(names: Sequence[str], width: int = LABEL_WIDTH) -> list[str]:
    """Short enough for an axis, and all different. Each keeps the places where its name parts from the others."""
    labels, seen = [], Counter[str]()
    for name in names:
        forks = {len(commonprefix([name, other])) for other in names if other != name}  # noqa: RUF071 (not paths)
        label = name if cell_len(name) <= width else _shortened(name, forks, width)
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return labels


def _shortened(name: str, forks: set[int], width: int) -> str:
    """The longest pieces that fit: from the last few forks, or failing those, from the name's start and end."""
    anchors = sorted(forks | {0})[-MOST_PIECES:]
    if anchors[-1] < width // 4:
        anchors.append(len(name))
    labels = (_pieces(name, anchors, length) for length in range(width, 0, -1))
    return next(label for label in labels if cell_len(label) <= width)


def _pieces(name: str, anchors: Iterable[int], length: int) -> str:
    kept: set[int] = set()
    for anchor in anchors:
        # A piece starts with its word, if that is near enough.
        word = max(name.rfind(separator, 0, anchor) for separator in SEPARATORS) + 1
        start = min(word if anchor - word <= length // 2 else anchor, len(name) - length)
        kept.update(range(start, start + length))
    runs = groupby(enumerate(name), lambda place: place[0] in kept)
    return "".join("".join(letter for _, letter in run).strip() if is_kept else "…" for is_kept, run in runs)
