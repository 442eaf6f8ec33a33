"""Every use of kafka-python's private parts. tests/contract/test_python_internals.py fails if an upgrade breaks one."""

from collections.abc import Iterator
from contextlib import suppress
from threading import Condition
from typing import Any

from kafka import TopicPartition, errors
from kafka.net import manager
from kafka.net.transport import KafkaTCPTransport
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecord
from kafka.record.memory_records import MemoryRecordsBuilder

from optimizer.adapters.kafka.record_format import Batch, Unsent

_CURRENT_FORMAT = 2
READ_BYTES = 2**19


def read_in_large_pieces() -> None:
    """The client reads 4 KiB at a time, and after each read waits for whichever thread is running Python."""
    manager.KafkaTCPTransport = _Transport


class _Transport(KafkaTCPTransport):  # type: ignore[misc]
    def _sock_recv(self) -> Any:
        with suppress(OSError):
            if data := self._sock.recv(READ_BYTES):
                return data, None
        return super()._sock_recv()


def insist_on_rejoining(consumer: Any) -> None:
    """Without this, the client forgets a join that new partitions caused if a poll times out during it."""
    consumer._coordinator.request_rejoin()


def fetch_whole_batches(consumer: Any) -> None:
    """From now on, `poll` returns one record for each batch, whose value is a `Batch`.

    The client still checks checksums, skips aborted transactions and keeps its positions.
    """
    usual = consumer._fetcher.PartitionRecords
    consumer._fetcher.PartitionRecords = lambda offset, partition, fetched, **options: usual(
        offset, partition, _Fetched(fetched), **options
    )


class _Fetched:
    def __init__(self, fetched: Any) -> None:
        self._fetched = fetched

    def next_batch(self) -> Any:
        batch = self._fetched.next_batch()
        if batch is None or (batch.magic == _CURRENT_FORMAT and batch.is_control_batch):
            return batch
        return _Whole(batch)


class _Whole:
    """Passes for the client's batch in all but iteration."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        batch = self._batch
        if batch.magic < _CURRENT_FORMAT:
            # Written before Kafka 0.11, and too rare to need a reader of its own.
            for old in batch:
                (whole,) = Unsent().add([old.value], old.key).batches(0, old.timestamp or -1, old.offset)
                yield DefaultRecord(0, old.offset, 0, 0, None, whole, [])
        elif batch.records_count:
            batch._maybe_uncompress()
            is_own_time = batch.timestamp_type == batch.CREATE_TIME
            time = batch.first_timestamp if is_own_time else batch.max_timestamp
            whole = Batch(batch._buffer[batch._pos :], batch.records_count, batch.base_offset, time, is_own_time)
            yield DefaultRecord(0, batch.last_offset, 0, 0, None, whole, [])


class Deliveries:
    """Hands whole batches to a producer, which still routes, numbers and retries them, and follows their fate."""

    def __init__(self, producer: Any) -> None:
        self.was_split = False
        self._producer = producer
        self._changed = Condition()
        self._outstanding = 0
        self._failure: Exception | None = None

    def enqueue(self, partition: TopicPartition, batch: Batch) -> None:
        records = MemoryRecordsBuilder(_CURRENT_FORMAT, 0, 0)
        records.skip(batch.size)
        builder = records._builder
        builder._buffer += batch.data
        builder._num_records, builder._last_offset = batch.size, batch.size - 1
        builder._first_timestamp = builder._max_timestamp = batch.first_time
        queued = ProducerBatch(partition, records)
        # If the broker finds the batch too large, the producer splits it and calls `rebind` for each record.
        queued._record_futures = [self] * batch.size
        with self._changed:
            self._outstanding += batch.size
        queued.produce_future.add_callback(self._settle, batch.size)
        accumulator = self._producer._accumulator
        with accumulator._tp_lock(partition):
            accumulator._incomplete.add(queued)
            accumulator._batches[partition].append(queued)
        self._producer._sender.wakeup()

    def wait(self, timeout: float) -> None:
        """Returns only if every record was acknowledged."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._failure or not self._outstanding, timeout):
                raise errors.KafkaTimeoutError
            if self._failure:
                raise self._failure

    def rebind(self, future: Any, index: int) -> None:
        self.was_split = True
        future.add_callback(self._settle, 1)

    def _settle(self, records: int, result: tuple[int, int, Any]) -> None:
        _, _, failure_of = result
        with self._changed:
            self._outstanding -= records
            if failure_of:
                self._failure = self._failure or failure_of(0)
            self._changed.notify_all()
