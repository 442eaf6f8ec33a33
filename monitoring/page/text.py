"""Names, numbers and times as the page shows them."""

import html
import textwrap
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from os.path import commonprefix

LABEL_LENGTH = 20
HOVER_WIDTH = 36
DAY_MS = 86_400_000


def percent(share: float) -> str:
    """With enough decimals that a rare click doesn't read as none."""
    if 0 < share < 0.00001:
        return "<0.001%"
    return f"{share:.{1 if share >= 0.1 or not share else 2 if share >= 0.001 else 3}%}"


def value(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.3g}"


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


def short_labels(names: Sequence[str]) -> list[str]:
    """Short enough for an axis, and all different."""
    cut = [_shortened(name) for name in names]
    labels, seen = [], Counter[str]()
    for name, label in zip(names, cut, strict=True):
        alike = [other for other, its_label in zip(names, cut, strict=True) if its_label == label]
        if len(alike) > 1 and len(name) > LABEL_LENGTH:
            shared = commonprefix(alike)  # noqa: RUF071 (these are not paths)
            word_start = max(shared.rfind(" ") + 1, len(shared) - LABEL_LENGTH // 3)
            label = _shortened(f"…{name[word_start:]}", tail=0)
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return labels


def _shortened(name: str, tail: int = LABEL_LENGTH // 2) -> str:
    if len(name) <= LABEL_LENGTH:
        return name
    return f"{name[: LABEL_LENGTH - tail - 1].rstrip()}…{name[len(name) - tail :].lstrip()}"
