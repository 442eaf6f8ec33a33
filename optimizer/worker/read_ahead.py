"""A reader that can fetch the next batch while the worker waits for Redis and Kafka."""

from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

from optimizer.ports import Partition, Reader, Records


class ReadAhead:
    """Behaves as if nothing had been fetched early. The reader is only ever used by one thread at a time."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._thread = ThreadPoolExecutor(1)
        self._ahead: Future[list[Records]] | None = None

    def start(self, limit: int) -> None:
        self._ahead = self._thread.submit(self._reader.poll, limit, 0)

    def poll(self, limit: int, timeout: float) -> list[Records]:
        ahead, self._ahead = self._ahead, None
        return (ahead and ahead.result()) or self._reader.poll(limit, timeout)

    def positions(self) -> dict[Partition, int]:
        unreturned = self._ahead.result() if self._ahead else []
        return self._reader.positions() | {records.partition: records.offsets[0] for records in unreturned}

    def assignment(self) -> Collection[tuple[str, int]]:
        return self._idle().assignment()

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        reader, self._ahead = self._idle(), None
        reader.seek(offsets)

    def commit(self, offsets: Mapping[Partition, int], wait: bool) -> None:
        self._idle().commit(offsets, wait)

    def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()

    def _idle(self) -> Reader:
        if self._ahead:
            wait([self._ahead])
        return self._reader
