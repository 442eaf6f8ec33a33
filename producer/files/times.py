"""Dates and times, as epoch milliseconds. A time with no zone is read as UTC, and `from_local` moves it."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import repeat
from operator import sub

import numpy as np
from dateutil import parser

from optimizer.limits import MIN_TS
from producer.files.columns import BadCell, Floats
from producer.files.conventions import ConventionColumn
from producer.files.options import NO_COLUMN
from producer.files.table import Block, Table

DAY_MS = 86_400_000
EPOCH = datetime(1970, 1, 1)
SPREADSHEET_EPOCH_DAYS = 25_569
CLOCK = re.compile(r"\s*\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([AaPp][Mm])?\s*")
MINUTES = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?")
DAY_AND_MONTH = re.compile(r"(?<![\d:])(\d{1,2})[./ -] ?(\d{1,2})[./ -] ?\d{2,4}(?![\d:])")
YEAR_FIRST = re.compile(r"\D*\d{4}")
# Day 3, Monday, or 10:30.
NO_DATE = re.compile(rf"\D*\d{{0,4}}([.,]\d+)?\s*|{CLOCK.pattern}")
NUMERIC = re.compile(r"\d+([.,]\d+)?")
# An epoch number, or a time of day with a zone after it.
ZONED = re.compile(r"^\s*1\d{9}|:\d\d.*(Z|UTC|GMT|[+-]\d\d)")
QUARTER_HOUR_MS = 900_000
# Microsoft's hourly reports write 2026-03-01|7.
BAR_AND_HOUR = re.compile(r"\|(\d\d?)$")


class TimeColumn(ConventionColumn):
    def __init__(self, table: Table, index: int, order: str | None, clock: int | None, usual_order: str | None) -> None:
        """`clock` is a second column that holds the time of day. `usual_order` applies if no date settles the order."""
        super().__init__(table, index, [order] if order else ["dmy", "mdy"])
        self.clock = clock
        self.usual_order = usual_order
        self.latest = time.time() * 1000 + DAY_MS

    def cells(self, block: Block) -> list[str]:
        days = super().cells(block)
        if self.clock is None:
            return days
        return list(map(str.strip, map(" ".join, zip(days, block.column(self.clock), strict=True))))

    def is_local(self, sample: Block) -> bool:
        """Whether its times name no zone. A plain date is a local day even under a header that says UTC."""
        cells = self.cells(sample)
        named_utc = "utc" in self.table.header[self.index].lower() and ":" in "".join(cells)
        return not named_utc and not any(map(ZONED.search, cells))

    def quick(self, cells: list[str]) -> Floats:
        if len(cells[0]) >= 10 and "".join(cells).replace(".", "").isdigit():
            stamps = _epoch_ms(np.fromiter(map(float, cells), np.float64, len(cells)))
        else:
            stamps = _iso_ms(cells)
        if not MIN_TS <= stamps.min() <= stamps.max() <= self.latest:
            raise ValueError
        return stamps

    def parse(self, cell: str, convention: str) -> float:
        plain = BAR_AND_HOUR.sub(r" \1:00", cell).replace("年", "/").replace("月", "/").replace("日", " ")
        try:
            stamp = _any_ms(plain.strip(), convention)
        except ValueError, ArithmeticError:
            raise _unusable("is not a date") from None
        if stamp < MIN_TS:
            raise _unusable("is not a date after March 1973")
        if stamp > self.latest:
            raise _unusable("is in the future")
        return stamp

    def break_tie(self, cell: str) -> str:
        if self.usual_order:
            return self.usual_order
        raise BadCell(
            "could have the day or the month first. Say which with --date-order dmy or --date-order mdy",
            date_order="mdy" if "/" in cell and self.table.delimiter != ";" else "dmy",
        )


def _unusable(problem: str) -> BadCell:
    hint = "Choose another column with --time-column, or do without with --time-column none"
    return BadCell(f"{problem}. {hint}", time_column=NO_COLUMN)


def from_local(stamps: Floats, zone: tzinfo) -> Floats:
    """The true times of clock readings in this zone that were read as UTC."""
    quarters, places = np.unique(np.nan_to_num(stamps) // QUARTER_HOUR_MS, return_inverse=True)
    offsets = (zone.utcoffset(EPOCH + timedelta(minutes=15 * quarter)) for quarter in quarters.tolist())
    moved: Floats = stamps - np.array([1000 * (offset or timedelta()).total_seconds() for offset in offsets])[places]
    return moved


def _iso_ms(cells: list[str]) -> Floats:
    moments = list(map(datetime.fromisoformat, cells))
    epoch = EPOCH.replace(tzinfo=UTC if moments[0].tzinfo else None)
    try:
        spans = map(timedelta.total_seconds, map(sub, moments, repeat(epoch)))
        return np.floor(np.rint(np.fromiter(spans, np.float64, len(cells)) * 1e6) / 1000)
    except TypeError:
        raise ValueError("some times have a zone and some have none") from None


def _epoch_ms(numbers: Floats) -> Floats:
    """Seconds, milliseconds, microseconds or nanoseconds: only one of them lands in our own era."""
    scale = np.select([numbers < MIN_TS, numbers < MIN_TS * 1e3, numbers < MIN_TS * 1e6], [1e6, 1e3, 1], 1e-3)
    stamps: Floats = np.floor(np.rint(numbers * scale) / 1000)
    return stamps


def _any_ms(cell: str, order: str) -> float:
    if NUMERIC.fullmatch(cell) and not (cell.startswith("20") and len(cell) in (8, 14) and cell.isdigit()):
        count = float(cell.replace(",", "."))
        if 30_000 < count < 80_000:
            return round((count - SPREADSHEET_EPOCH_DAYS) * 86_400) * 1000
        return float(_epoch_ms(np.array(count)))
    # dateutil is slow, so it sees each hour once and the minutes are added here.
    match = MINUTES.search(cell)
    if not match:
        return _hour_ms(cell, order)
    minutes, seconds, fraction = match.groups("0")
    hour = _hour_ms(f"{cell[: match.start()]}:00{cell[match.end() :]}", order)
    return hour + int(minutes) * 60_000 + int(seconds) * 1000 + int(fraction[:3].ljust(3, "0"))


@lru_cache(maxsize=2**15)
def _hour_ms(cell: str, order: str) -> float:
    numbers = None if YEAR_FIRST.match(cell) else DAY_AND_MONTH.search(cell)
    # Left alone, dateutil would swap day and month to make a date fit.
    if numbers and int(numbers[1 if order == "mdy" else 2]) > 12 and max(map(int, numbers.groups())) <= 31:
        raise BadCell(f"does not fit a column of dates in the order {order}. See --date-order")
    moment = parser.parse(
        # dateutil reads GMT+1 as POSIX does, an hour behind.
        re.sub(r"(?:GMT|UTC)(?=[+-])", "", cell),
        default=EPOCH,
        dayfirst=bool(numbers) and order == "dmy",
        yearfirst=order == "ymd",
        tzinfos=_offset,
    )
    return round(moment.timestamp() * 1000)


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise _unusable(f"has the zone {name}, which names no single offset. Write one such as +01:00")
    return seconds or 0
