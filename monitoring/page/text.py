"""Names, numbers and times as the page shows them."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from optimizer.encoding import encode

DAY_MS = 86_400_000


def percent(share: float) -> str:
    return "<0.01%" if 0 < share < 0.0001 else f"{share:.2%}"


def plain(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def address(page: str, experiment: str, **more: object) -> str:
    return f"{page}?{urlencode({'experiment': experiment} | more)}"


def matches(search: str, *names: str) -> bool:
    """Whether each word of the search is in one of the names, whatever its case and accents."""
    everything = _folded("\n".join(names))
    return all(word in everything for word in _folded(search).split())


def _folded(words: str) -> str:
    decomposed = unicodedata.normalize("NFKD", words).casefold()
    return re.sub("[\u0300-\u036f]", "", decomposed)


def reorders_text(name: str) -> bool:
    """Whether it holds right-to-left letters or marks, which would rearrange the words around it."""
    return not name.isascii() and any(unicodedata.bidirectional(letter)[:1] in ("R", "A") for letter in name)


def sentence(words: str, names: Iterable[str] = ()) -> Markup:
    """Sentences shared with the terminal put commands in backticks. `names` are isolated where they need it."""
    isolated = sorted(filter(reorders_text, names), key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, isolated))})", words) if isolated else [words]
    html = "".join(f"<bdi>{escape(part)}</bdi>" if i % 2 else str(escape(part)) for i, part in enumerate(parts))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", html))


def moment(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)


def local(at: datetime, zone: ZoneInfo) -> str:
    at = at.astimezone(zone)
    return f"{at.day} {at:%b %Y, %H:%M %Z}"


def ranges(today: date) -> dict[str, tuple[date | str, date | str]]:
    """The ranges of days that people ask for most, by their names."""
    month_end = today.replace(day=1) - timedelta(1)
    return {
        "Last 7 days": (today - timedelta(6), today),
        "This month": (today.replace(day=1), today),
        "Last month": (month_end.replace(day=1), month_end),
        "All days": ("", ""),
    }


def period(first_ms: int, last_ms: int) -> str:
    first, last = moment(first_ms), moment(last_ms)
    clock = ", %H:%M" if last_ms - first_ms >= 3_600_000 else ", %H:%M:%S"
    if first_ms % DAY_MS == last_ms % DAY_MS == 0:
        clock = ""
    start, end = (f"{at.day} {at:%b %Y{clock}}" for at in (first, last))
    if start == end:
        return f"{start} UTC"
    return f"{start} to {end.rpartition(', ')[2] if first.date() == last.date() else end} UTC"
