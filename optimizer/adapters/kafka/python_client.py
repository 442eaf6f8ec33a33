"""Reads and writes with kafka-python."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.range import RangePartitionAssignor

from optimizer.adapters.kafka.connection import (
    DELIVERY_TIMEOUT_MS,
    FETCH_WAIT_MS,
    REQUEST_TIMEOUT_MS,
    open_client,
    translated,
)
from optimizer.errors import OutOfStep
from optimizer.stream.access import KafkaAccess
from optimizer.stream.ports import Partition, Records

JOIN_PATIENCE_S = 3
_NO_POSITION = errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError, errors.LogTruncationError


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O loop, so it may only leave a note."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self.happened = self.under_way = False

    def on_partitions_revoked(self, partitions: object) -> None:
        self.happened = self.under_way = True
        # Without this, kafka-python 3.0 forgets a join that new partitions caused if a poll times out during it.
        self._consumer._coordinator.request_rejoin()

    on_partitions_lost = on_partitions_revoked

    def on_partitions_assigned(self, partitions: object) -> None:
        self.happened, self.under_way = True, False


class KafkaReader:
    def __init__(self, access: KafkaAccess, group: str, topics: Sequence[str], with_keys: bool = False) -> None:
        self._with_keys = with_keys
        self._access = access
        self._group = group
        self._partitions: dict[TopicPartition, Partition] = {}
        self._consumer = open_client(
            KafkaConsumer,
            access,
            group_id=group or None,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            # About one batch, so that each round takes from the partitions evenly.
            fetch_max_bytes=4 * 2**20,
            # In a fetch session the same partition always comes last, and falls ever further behind in a backlog.
            enable_incremental_fetch_sessions=False,
            session_timeout_ms=access.session_timeout_ms,
            heartbeat_interval_ms=min(500, access.session_timeout_ms // 3),
            partition_assignment_strategy=[RangePartitionAssignor],
            metrics_enabled=False,
        )
        self._rebalances = _Rebalances(self._consumer)
        if group:
            self._consumer.subscribe(list(topics), listener=self._rebalances)
            with translated(access, "describe the events"):
                # A first join that comes before the metadata is assigned nothing.
                self._consumer.partitions_for_topic(topics[-1])

    def assignment(self) -> Collection[tuple[str, int]]:
        self._rebalances.happened = False
        assigned: set[tuple[str, int]] = self._consumer.assignment()
        return assigned

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        self._partitions = {TopicPartition(p.topic, p.number): p for p in offsets}
        if not self._group:
            self._consumer.assign(list(self._partitions))
        try:
            for name, partition in self._partitions.items():
                self._consumer.seek(name, offsets[partition])
        except (ValueError, KeyError):
            raise OutOfStep from None

    def poll(self, limit: int, timeout: float) -> list[Records]:
        with translated(self._access, "read records"):
            try:
                fetched = self._consumer.poll(timeout * 1000, limit)
                self._finish_joining()
            except _NO_POSITION:
                raise OutOfStep from None
        if self._rebalances.happened or not fetched.keys() <= self._partitions.keys():
            raise OutOfStep
        return [
            Records(
                self._partitions[name],
                [r.offset for r in rs],
                [r.timestamp for r in rs],
                [r.value for r in rs],
                [r.key for r in rs] if self._with_keys else (),
            )
            for name, rs in fetched.items()
        ]

    def _finish_joining(self) -> None:
        """A join that ends between two polls is thrown away, and the whole group rebalances again."""
        if self._rebalances.under_way:
            self._rebalances.happened = True
            deadline = time.monotonic() + JOIN_PATIENCE_S
            while self._rebalances.under_way and time.monotonic() < deadline:
                self._consumer.poll(50, 1)

    def positions(self) -> dict[Partition, int]:
        with translated(self._access, "find our position"):
            try:
                found = {p: self._consumer.position(name, REQUEST_TIMEOUT_MS) for name, p in self._partitions.items()}
            except (*_NO_POSITION, errors.IllegalStateError, KeyError):
                raise OutOfStep from None
        if self._rebalances.happened or None in found.values():
            raise OutOfStep
        return found

    def commit(self, offsets: Mapping[Partition, int], wait: bool) -> None:
        named = {TopicPartition(p.topic, p.number): OffsetAndMetadata(at, p.topic_id, -1) for p, at in offsets.items()}
        with suppress(errors.KafkaError):
            if wait:
                self._consumer.commit(named, timeout_ms=2000)
            else:
                self._consumer.commit_async(named)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)


class _Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """`close` flushes first, and a timeout there would leave its thread running. We check each record anyway."""
        with suppress(errors.KafkaTimeoutError):
            super().flush(timeout)


class KafkaWriter:
    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._sent: list[Any] = []
        self._doing = ""
        self._producer: Any = None
        self._topics: set[str] = set()

    def send(self, partition: Partition, values: Sequence[bytes | None], key: bytes | None = None) -> None:
        if self._producer is None:
            self._producer = self._open()
        topic, number = partition.topic, partition.number
        self._doing = f"write to {topic}"
        self._producer.config["max_block_ms"] = 0 if topic in self._topics else REQUEST_TIMEOUT_MS
        self._topics.add(topic)
        send = self._producer.send
        with translated(self._access, self._doing):
            try:
                self._sent += [send(topic, value, key, None, number) for value in values]
            except ValueError:
                # The producer has not yet heard of this partition.
                self.close()
                raise errors.StaleMetadata from None
            except errors.KafkaError:
                self.close()
                raise

    def flush(self) -> None:
        sent, self._sent = self._sent, []
        if not sent:
            return
        with translated(self._access, self._doing):
            try:
                self._producer.flush(DELIVERY_TIMEOUT_MS / 1000 + 1)
                # It also returns when records have expired.
                for future in sent:
                    if future.exception or not future.is_done:
                        future.get(1)
            except errors.KafkaError:
                # An idempotent producer may never recover from a failed batch.
                self.close()
                raise

    def close(self) -> None:
        producer, self._producer, self._sent, self._topics = self._producer, None, [], set()
        if producer is not None:
            producer.close(timeout=0)

    def _open(self) -> Any:
        return open_client(
            _Producer,
            self._access,
            enable_idempotence=True,
            allow_auto_create_topics=False,
            # Records wait for `flush`, or for a full batch.
            linger_ms=1000,
            batch_size=256 * 1024,
            max_block_ms=REQUEST_TIMEOUT_MS,
            delivery_timeout_ms=DELIVERY_TIMEOUT_MS,
            metrics_enabled=False,
        )
