"""What the three shapes share: the result's fields, notices about lines, and the digest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from optimizer.errors import AdbanditError
from optimizer.limits import MAX_SEQ
from producer.files.columns import Floats
from producer.files.layout import Layout
from producer.files.names import MONTH_FIRST
from producer.files.table import Block
from producer.files.times import CLOCK, TimeColumn

# A row of a log is up to two records, each with a sequence number.
MAX_ROWS = MAX_SEQ // 2
LINES_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class ParsedFile:
    arms: tuple[str, ...]
    features: tuple[str, ...]
    rows: int
    description: str
    notices: list[str]
    digest: str
    has_value: bool


class Notices:
    """Gathers the lines that each remark applies to, and names the first few."""

    def __init__(self) -> None:
        self._lines: dict[str, list[int]] = defaultdict(list)
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, remark: str, lines: Sequence[int]) -> None:
        if len(lines):
            self._lines[remark].extend(islice(lines, LINES_NAMED - len(self._lines[remark])))
            self._counts[remark] += len(lines)

    def leave_out(self, block: Block, unwanted: Iterable[object], reason: str) -> Block:
        mask = list(unwanted)
        if not any(mask):
            return block
        self.add(f"left out, {reason}", block.only(mask).lines)
        return block.only(not skip for skip in mask)

    def sentences(self) -> list[str]:
        sentences = []
        for remark, lines in self._lines.items():
            more = self._counts[remark] - len(lines)
            where = ", ".join(map(str, sorted(lines))) + (f" and {more:,} more" if more else "")
            sentences.append(f"Line{'s' if len(lines) > 1 else ''} {where}: {remark}.")
        return sentences


class Digest:
    """A hash of the parsed columns. It does not depend on where blocks end, and it ignores wholly blank columns."""

    def __init__(self) -> None:
        self._columns: dict[str, xxhash.xxh3_128] = defaultdict(xxhash.xxh3_128)
        self.filled: set[str] = set()

    def add(self, columns: Mapping[str, NDArray[Any] | list[str]]) -> None:
        for role, cells in columns.items():
            if not len(cells):
                continue
            if isinstance(cells, list):
                data, filled = msgspec.json.encode(cells)[1:-1] + b",", any(cells)
            else:
                blank = np.isnan(cells)
                data, filled = np.where(blank, -1, cells + 0.0).astype("<f8").tobytes(), not blank.all()
            self._columns[role].update(data)
            if filled:
                self.filled.add(role)

    def hex(self, arms: Sequence[str], only: Collection[str] | None = None) -> str:
        parts = {role: self._columns[role].hexdigest() for role in sorted(self.filled) if not only or role in only}
        return xxhash.xxh3_64_hexdigest(msgspec.json.encode([arms, parts]))


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise AdbanditError(f"it has more than {MAX_ROWS:,} rows. Split it into smaller files.")


def time_column(layout: Layout, index: int) -> TimeColumn:
    """A 'Date' column is read together with a 'Time' column that holds only the time of day."""
    clock = layout.named("time")
    first = layout.sample.rows[0]
    if clock is not None and (clock == index or ":" in first[index] or not CLOCK.fullmatch(first[clock])):
        clock = None
    usual_order = "mdy" if MONTH_FIRST.match(layout.name(index)) else None
    return TimeColumn(layout.table, index, layout.options.date_order, clock, usual_order)


def optional_list(numbers: Floats | None, kind: type[float]) -> list[Any] | None:
    """NaN becomes None."""
    if numbers is None:
        return None
    blank = np.isnan(numbers)
    if not blank.any():
        return list(numbers.astype(kind).tolist())
    cells = np.full(len(numbers), None)
    cells[~blank] = numbers[~blank].astype(kind)
    return list(cells.tolist())
