"""Writes with kafka-python."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from kafka import KafkaProducer, TopicPartition, errors

from optimizer.adapters.kafka.connection import (
    BATCH_BYTES,
    DELIVERY_TIMEOUT_MS,
    REQUEST_TIMEOUT_MS,
    SMALLEST_BATCH_BYTES,
    open_client,
    translated,
)
from optimizer.adapters.kafka.python_internals import Deliveries
from optimizer.adapters.kafka.record_format import Unsent
from optimizer.stream.access import KafkaAccess
from optimizer.stream.ports import Partition

# This many records of a partition set off without waiting for `flush`.
EARLY_RECORDS = 2000


class _Producer(KafkaProducer):  # type: ignore[misc]
    def __init__(self, **config: object) -> None:
        super().__init__(**config)
        self.deliveries = Deliveries(self)
        self.partitions: dict[str, set[int]] = {}

    def flush(self, timeout: float | None = None) -> None:
        """Only `close` calls this, where a timeout would leave the producer's thread running."""


class KafkaWriter:
    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._batch_bytes = BATCH_BYTES
        self._doing = ""
        self._producer: _Producer | None = None
        self._unsent: defaultdict[TopicPartition, Unsent] = defaultdict(Unsent)

    def send(self, partition: Partition, values: Sequence[bytes | None], key: bytes | None = None) -> None:
        producer = self._producer = self._producer or self._open()
        name = TopicPartition(partition.topic, partition.number)
        self._doing = f"write to {name.topic}"
        with self._closing_on_failure():
            if name.topic not in producer.partitions:
                producer.partitions[name.topic] = producer.partitions_for(name.topic)
            if name.partition not in producer.partitions[name.topic]:
                raise errors.StaleMetadata
        if len(self._unsent[name].add(values, key)) >= EARLY_RECORDS:
            self._enqueue(producer, name)

    def flush(self) -> None:
        if (producer := self._producer) is None:
            return
        for name in list(self._unsent):
            self._enqueue(producer, name)
        with self._closing_on_failure():
            producer.deliveries.wait(DELIVERY_TIMEOUT_MS / 1000 + 1)
        if producer.deliveries.was_split:
            producer.deliveries.was_split = False
            self._batch_bytes = max(self._batch_bytes // 2, SMALLEST_BATCH_BYTES)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        self._unsent.clear()
        if producer is not None:
            with suppress(errors.KafkaError):
                producer.close(timeout=0)

    def _enqueue(self, producer: _Producer, name: TopicPartition) -> None:
        for batch in self._unsent.pop(name).batches(self._batch_bytes, int(time.time() * 1000)):
            producer.deliveries.enqueue(name, batch)

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        """An idempotent producer may never recover from a failed batch, so the next `send` opens another."""
        with translated(self._access, self._doing):
            try:
                yield
            except errors.KafkaError:
                self.close()
                raise

    def _open(self) -> _Producer:
        producer: _Producer = open_client(
            _Producer,
            self._access,
            enable_idempotence=True,
            allow_auto_create_topics=False,
            linger_ms=0,
            batch_size=BATCH_BYTES,
            # With more, the client numbers batches wrongly after it has split one.
            max_in_flight_requests_per_connection=1,
            max_block_ms=REQUEST_TIMEOUT_MS,
            delivery_timeout_ms=DELIVERY_TIMEOUT_MS,
            metrics_enabled=False,
        )
        return producer
