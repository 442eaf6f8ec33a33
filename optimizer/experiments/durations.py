"""Durations as users write them: 90s, 8m, 1h, 30d."""

import re

UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def parse_duration(text: str) -> int:
    """Return milliseconds, or raise ValueError."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", text)
    if not match:
        raise ValueError(f'{text!r} is not a duration: write a number and a unit, like "90s", "1h" or "7d"')
    return round(float(match[1]) * UNIT_MS[match[2]])


def format_duration(ms: float) -> str:
    unit = next((unit for unit, size in UNIT_MS.items() if ms >= size), "ms")
    return f"{round(ms / UNIT_MS[unit], 1):g}{unit}"
