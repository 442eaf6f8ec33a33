"""Finds the ids that repeat in a log, without holding all of them in memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from optimizer.errors import AdbanditError
from producer.files.log_rows import Rows
from producer.files.parsed import Notices
from producer.files.spool import Spool
from producer.files.table import quoted

Hashes = NDArray[np.int64]

PARTS = 32
PENDING_BLOCKS = 32


def hashes(ids: list[str]) -> Hashes:
    """0 for a blank id."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


class Repeats:
    """Spreads the ids' hashes over spools that are each small enough to sort."""

    def __init__(self) -> None:
        self._parts = [Spool[Hashes](in_memory=2**17) for _ in range(PARTS)]
        self._pending: list[Hashes] = []

    def add(self, ids: list[str]) -> None:
        self._pending.append(hashes(ids))
        if len(self._pending) == PENDING_BLOCKS:
            self._spread()

    def suspects(self) -> Hashes:
        """The hashes that came more than once, in order."""
        self._spread()
        found = []
        for part in self._parts:
            ordered = np.sort(np.concatenate(list(part)))
            found.append(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
        return np.concatenate(found)

    def _spread(self) -> None:
        ordered = np.sort(np.concatenate([np.empty(0, np.int64), *self._pending]))
        ordered = ordered[ordered != 0]
        edges = [-(2**63) + part * (2**64 // PARTS) for part in range(1, PARTS)]
        for part, piece in zip(self._parts, np.split(ordered, ordered.searchsorted(edges)), strict=True):
            part.append(piece)
        self._pending.clear()


def without_copies(spool: Spool[Rows], suspects: Hashes, column: str, notices: Notices) -> Iterator[Rows]:
    """A row that repeats another exactly counts once. Rows that share an id and differ are refused."""
    seen: dict[str, tuple[int, bytes]] = {}
    for rows in spool:
        ids, keep = rows.ids(), np.ones(len(rows.lines), np.bool_)
        cells = np.nan_to_num(np.column_stack(list(rows.arrays.values())), nan=-1)
        hashed = hashes(ids)
        for at in np.flatnonzero(suspects.take(suspects.searchsorted(hashed), mode="clip") == hashed).tolist():
            line, content = int(rows.lines[at]), cells[at].tobytes()
            first_line, first_content = seen.setdefault(ids[at], (line, content))
            if content != first_content:
                raise AdbanditError(
                    f"line {line}, column {quoted(column)}: {quoted(ids[at])} is also the id of a different "
                    f"row, on line {first_line}. An id names one ad view. If each row is a view of its own, "
                    "pass --id-column none."
                )
            keep[at] = line == first_line
        notices.add("left out, as a copy of an earlier row with the same id", rows.lines[~keep].tolist())
        if keep.any():
            yield rows.only(keep)
