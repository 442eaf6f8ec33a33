"""Keeps parsed rows on disk, so that a file is parsed once and what is sent is what was checked."""

import io
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Spool(Generic[T]):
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
