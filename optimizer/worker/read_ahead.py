"""Fetches and sorts the next batch while the worker waits for Redis and Kafka."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

from optimizer.services import Services
from optimizer.stream.ports import Partition, Reader, Records
from optimizer.worker.batch import Batch

BATCH_RECORDS = 50_000
# The next records are often still on their way when reading ahead starts.
FETCH_S = 0.2


class ReadAhead:
    """Behaves as if nothing had been fetched early. The reader is only ever used by one thread at a time."""

    def __init__(self, services: Services, sort: Callable[[list[Records]], Batch]) -> None:
        self._log, self._group, self._sort = services.log, services.topics.group, sort
        self._topics: list[str] = []
        self._reader: Reader | None = None
        self._thread = ThreadPoolExecutor(1)
        self._ahead: Future[Batch | None] | None = None

    def start(self) -> None:
        self._ahead = self._thread.submit(self._fetch, FETCH_S)

    def next_batch(self, timeout: float) -> Batch | None:
        ahead, self._ahead = self._ahead, None
        return (ahead and ahead.result()) or self._fetch(timeout)

    def positions(self) -> dict[Partition, int]:
        unreturned = batch.polled if self._ahead and (batch := self._ahead.result()) else []
        return self._idle().positions() | {records.partition: records.offsets[0] for records in unreturned}

    def assignment(self, topics: list[str]) -> Collection[tuple[str, int]]:
        """Joins the group, and joins it anew when the topics are no longer the same."""
        if topics != self._topics:
            self._leave()
            self._reader, self._topics = self._log.group_reader(self._group, topics), topics
        return self._idle().assignment()

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        reader, self._ahead = self._idle(), None
        reader.seek(offsets)

    def commit(self, offsets: Mapping[Partition, int], wait: bool) -> None:
        if self._reader:
            self._idle().commit(offsets, wait)

    def close(self) -> None:
        self._leave()
        self._thread.shutdown()

    def _leave(self) -> None:
        if self._reader:
            self._idle().close()
        self._reader, self._ahead, self._topics = None, None, []

    def _fetch(self, timeout: float) -> Batch | None:
        assert self._reader is not None
        polled = self._reader.poll(BATCH_RECORDS, timeout)
        return self._sort(polled) if polled else None

    def _idle(self) -> Reader:
        if self._ahead:
            wait([self._ahead])
        assert self._reader is not None
        return self._reader
