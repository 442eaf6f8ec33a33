"""Finds the ids that repeat in a log, without holding all of them in memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from producer.files.options import NO_COLUMN, Unclear
from producer.files.parsed import Notices
from producer.files.rows import Rows
from producer.files.spool import HashParts, Spool
from producer.files.table import quoted

Hashes = NDArray[np.int64]


def hashes(ids: list[str]) -> Hashes:
    """0 for a blank id."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


class Repeats:
    def __init__(self) -> None:
        self._parts = HashParts(np.dtype(np.int64))

    def add(self, ids: list[str]) -> None:
        if len(hashed := hashes(list(filter(None, ids)))):
            self._parts.add(hashed, hashed)

    def suspects(self) -> Hashes:
        """The hashes that came more than once, in order."""
        repeated = []
        for part in map(np.sort, self._parts):
            is_repeat = part[1:] == part[:-1]
            repeated.append(part[1:][is_repeat])
        return np.unique(np.concatenate(repeated))


def without_copies(spool: Spool[Rows], suspects: Hashes, column: str, notices: Notices) -> Iterator[Rows]:
    """A row that repeats another exactly counts once. Rows that share an id and differ are refused."""
    seen: dict[str, tuple[int, bytes]] = {}
    for rows in spool:
        ids, keep = rows.texts()["id"], np.ones(len(rows), np.bool_)
        cells = np.nan_to_num(np.column_stack(list(rows.arrays.values())), nan=-1)
        hashed = hashes(ids)
        for at in np.flatnonzero(suspects.take(suspects.searchsorted(hashed), mode="clip") == hashed).tolist():
            line, content = int(rows.lines[at]), cells[at].tobytes()
            first_line, first_content = seen.setdefault(ids[at], (line, content))
            if content != first_content:
                raise Unclear(
                    f"line {line}, column {quoted(column)}: {quoted(ids[at])} is also the id of a different "
                    f"row, on line {first_line}. An id names one ad view. If each row is a view of its own, "
                    "pass --id-column none.",
                    {"id_column": NO_COLUMN},
                )
            keep[at] = line == first_line
        notices.add("left out, as a copy of an earlier row with the same id", rows.lines[~keep].tolist())
        if keep.any():
            yield rows.only(keep)
