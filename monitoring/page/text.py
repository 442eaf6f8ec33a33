"""Names, numbers and times as the page shows them."""

import html
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from os.path import commonprefix

from markupsafe import Markup, escape
from rich.cells import cell_len

LABEL_WIDTH = 20
HOVER_WIDTH = 36
DAY_MS = 86_400_000


def percent(share: float) -> str:
    return "<0.01%" if 0 < share < 0.0001 else f"{share:.2%}"


def rate(ctr: float) -> str:
    """Rare clicks get the decimals that tell two ads apart."""
    return f"{ctr:.4%}" if 0 < ctr < 0.001 else f"{ctr:.2%}"


def value(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.3g}"


def with_code(sentence: str) -> Markup:
    """Sentences shared with the terminal put commands in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def moment(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)


def period(first_ms: int, last_ms: int) -> str:
    first, last = moment(first_ms), moment(last_ms)
    clock = ", %H:%M" if last_ms - first_ms >= 3_600_000 else ", %H:%M:%S"
    if first_ms % DAY_MS == last_ms % DAY_MS == 0:
        clock = ""
    start, end = (f"{at.day} {at:%b %Y{clock}}" for at in (first, last))
    if start == end:
        return f"{start} UTC"
    return f"{start} to {end.rpartition(', ')[2] if first.date() == last.date() else end} UTC"


def literal(name: str) -> str:
    """Plotly reads tags and entities in every label, and fills in `%{...}` in some."""
    return html.escape(name, quote=False).replace("%{", "%&#123;")


def hover(name: str, *lines: str) -> str:
    title = "<br>".join(map(literal, textwrap.wrap(name, HOVER_WIDTH)))
    return "<br>".join([f"<b>{title}</b>", *map(literal, lines)])


def short_labels(names: Sequence[str], width: int = LABEL_WIDTH) -> list[str]:
    """Short enough for an axis, and all different."""
    cut = [_shortened(name, width, tail=0.5) for name in names]
    labels, seen = [], Counter[str]()
    for name, label in zip(names, cut, strict=True):
        alike = [other for other, its_label in zip(names, cut, strict=True) if its_label == label]
        if len(alike) > 1:
            shared = commonprefix(alike)  # noqa: RUF071 (these are not paths)
            word_start = max(shared.rfind(" ") + 1, len(shared) - width // 4)
            label = _shortened(f"…{name[word_start:]}", width, tail=0)
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return labels


def _shortened(name: str, width: int, tail: float) -> str:
    """`tail` is the part of the width that goes to the name's end. Some characters are two wide."""
    if cell_len(name) <= width:
        return name
    length = width * len(name) // cell_len(name)
    end = int(length * tail)
    return f"{name[: length - end - 1].rstrip()}…{name[len(name) - end :].lstrip()}"
