"""Finds the ids that may repeat in a log, without holding all of them in memory."""

import numpy as np
from numpy.typing import NDArray

from producer.files.spool import Spool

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
