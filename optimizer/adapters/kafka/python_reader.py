"""Reads with kafka-python."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor

from optimizer.adapters.kafka.connection import FETCH_WAIT_MS, REQUEST_TIMEOUT_MS, open_client, translated
from optimizer.adapters.kafka.python_internals import fetch_whole_batches, insist_on_rejoining
from optimizer.adapters.kafka.record_format import Batch, unpack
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
        insist_on_rejoining(self._consumer)

    on_partitions_lost = on_partitions_revoked

    def on_partitions_assigned(self, partitions: object) -> None:
        self.happened, self.under_way = True, False


class _Unread:
    """One partition's batches that were fetched, and hold records that `poll` has not yet returned."""

    def __init__(self, partition: Partition, position: int) -> None:
        self.partition = partition
        self.position = position
        self.batches: deque[Batch] = deque()
        # What was unpacked, and went past the last limit.
        self._rest: Records | None = None

    def __bool__(self) -> bool:
        return bool(self._rest or self.batches)

    def take(self, limit: int, with_keys: bool) -> Records:
        records = self._rest or self._unpack(limit, with_keys)
        # The first batch may begin before our position.
        start = bisect_left(records.offsets, self.position)
        self._rest = records.cut(start + limit, len(records.offsets)) if start + limit < len(records.offsets) else None
        records = records.cut(start, start + limit)
        if records.offsets:
            self.position = records.offsets[-1] + 1
        return records

    def _unpack(self, limit: int, with_keys: bool) -> Records:
        """One batch, and as many more as fit."""
        taken = [self.batches.popleft()]
        room = limit - taken[0].size
        while self.batches and self.batches[0].size <= room:
            taken.append(self.batches.popleft())
            room -= taken[-1].size
        return unpack(self.partition, taken, with_keys)


class KafkaReader:
    def __init__(self, access: KafkaAccess, group: str, topics: Sequence[str], with_keys: bool = False) -> None:
        self._access = access
        self._group = group
        self._with_keys = with_keys
        self._unread: dict[TopicPartition, _Unread] = {}
        self._consumer = open_client(
            KafkaConsumer,
            access,
            group_id=group or None,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            # About what a worker takes in one step, so that each fetch takes from the partitions evenly.
            fetch_max_bytes=4 * 2**20,
            max_poll_records=1_000_000,
            # In a fetch session the same partition always comes last, and falls ever further behind in a backlog.
            enable_incremental_fetch_sessions=False,
            session_timeout_ms=access.session_timeout_ms,
            heartbeat_interval_ms=min(500, access.session_timeout_ms // 3),
            partition_assignment_strategy=[RangePartitionAssignor],
            metrics_enabled=False,
        )
        fetch_whole_batches(self._consumer)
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
        self._unread = {TopicPartition(p.topic, p.number): _Unread(p, offset) for p, offset in offsets.items()}
        if not self._group:
            self._consumer.assign(list(self._unread))
        try:
            for name, unread in self._unread.items():
                self._consumer.seek(name, unread.position)
        except ValueError, KeyError:
            raise OutOfStep from None

    def poll(self, limit: int, timeout: float) -> list[Records]:
        if not self._waiting():
            self._fetch(timeout)
        if self._rebalances.happened:
            raise OutOfStep
        polled, waiting = [], self._waiting()
        for index, unread in enumerate(waiting):
            fair_share = -(-limit // (len(waiting) - index))
            if fair_share and (records := unread.take(fair_share, self._with_keys)).offsets:
                polled.append(records)
                limit -= len(records.offsets)
        return polled

    def positions(self) -> dict[Partition, int]:
        with translated(self._access, "find our position"):
            try:
                found = {
                    at.partition: at.position if at else self._consumer.position(name, REQUEST_TIMEOUT_MS)
                    for name, at in self._unread.items()
                }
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

    def _waiting(self) -> list[_Unread]:
        return [unread for unread in self._unread.values() if unread]

    def _fetch(self, timeout: float) -> None:
        with translated(self._access, "read records"):
            try:
                fetched = self._consumer.poll(timeout * 1000)
                self._finish_joining()
            except _NO_POSITION:
                raise OutOfStep from None
        if not fetched.keys() <= self._unread.keys():
            raise OutOfStep
        for name, batches in fetched.items():
            self._unread[name].batches.extend(batch.value for batch in batches)

    def _finish_joining(self) -> None:
        """A join that ends between two polls is thrown away, and the whole group rebalances again."""
        if self._rebalances.under_way:
            self._rebalances.happened = True
            deadline = time.monotonic() + JOIN_PATIENCE_S
            while self._rebalances.under_way and time.monotonic() < deadline:
                self._consumer.poll(50, 1)
