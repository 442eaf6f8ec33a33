"""Keeps parsed rows on disk, so that a file is parsed once and what is sent is what was checked."""

import io
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

PARTS = 32
PENDING_ITEMS = 2**17


class Spool[T]:
    """An append-only list in a private, nameless file. Small ones never leave memory."""

    def __init__(self, in_memory: int = 2**22) -> None:
        self._file = tempfile.SpooledTemporaryFile(in_memory)  # noqa: SIM115
        self._count = 0
        weakref.finalize(self, self._file.close)

    def append(self, item: T) -> None:
        self._file.seek(0, io.SEEK_END)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[T]:
        position = 0
        for _ in range(self._count):
            self._file.seek(position)
            item = pickle.load(self._file)
            position = self._file.tell()
            yield item


class HashParts:
    """Spreads items over parts by a hash, so that equal ones meet in a part that is small enough to sort."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._parts = [Spool[NDArray[Any]](in_memory=2**17) for _ in range(PARTS)]
        self._pending: list[tuple[NDArray[Any], NDArray[np.uint8]]] = []

    def add(self, items: NDArray[Any], hashes: NDArray[np.integer[Any]]) -> None:
        self._pending.append((items, (hashes % PARTS).astype(np.uint8)))
        if sum(len(numbers) for _, numbers in self._pending) >= PENDING_ITEMS:
            self._spread()

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """Within a part, items are in the order in which they were added."""
        self._spread()
        return (np.concatenate([np.empty(0, self._dtype), *part]) for part in self._parts)

    def _spread(self) -> None:
        if self._pending:
            items, numbers = map(np.concatenate, zip(*self._pending, strict=True))
            pieces = np.split(
                items[numbers.argsort(kind="stable")], np.bincount(numbers, minlength=PARTS).cumsum()[:-1]
            )
            for part, piece in zip(self._parts, pieces, strict=True):
                part.append(piece)
            self._pending.clear()
