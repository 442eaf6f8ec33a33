"""Reads and writes with confluent-kafka."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from optimizer.adapters.kafka.connection import (
    BATCH_BYTES,
    DELIVERY_TIMEOUT_MS,
    FETCH_WAIT_MS,
    MAX_BACKOFF_MS,
    METADATA_AGE_MS,
    SMALLEST_BATCH_BYTES,
    bad_session_timeout,
)
from optimizer.adapters.kafka.oauth import Tokens
from optimizer.errors import AdbanditError, OutOfStep, Unavailable
from optimizer.stream.access import KafkaAccess
from optimizer.stream.ports import Partition, Records

# The client's messages are large. This many stay in the processor's cache, and are gone before a garbage collection.
MESSAGES_AT_ONCE = 1000

_NO_POSITION = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE, KafkaError._MAX_POLL_EXCEEDED)
_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
)


def _settings(access: KafkaAccess) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap.servers": access.servers,
        "client.id": "adbandit",
        "security.protocol": access.protocol,
        "ssl.ca.location": access.ca_file,
        "ssl.certificate.location": access.cert_file,
        "ssl.key.location": access.key_file or access.cert_file,
        "reconnect.backoff.max.ms": MAX_BACKOFF_MS,
        "topic.metadata.refresh.interval.ms": METADATA_AGE_MS,
        "allow.auto.create.topics": False,
        # Under "kafka", whose messages adbandit replaces with its own.
        "logger": logging.getLogger("kafka.confluent"),
    }
    if access.uses_tokens:
        tokens = Tokens(access)
        tokens.token()
        settings |= {
            "sasl.mechanism": access.mechanism,
            "oauth_cb": lambda _: (tokens.token(), tokens.expires_at, "", tokens.extensions()),
        }
    elif access.uses_sasl:
        settings |= {
            "sasl.mechanism": access.mechanism,
            "sasl.username": access.username,
            "sasl.password": access.password,
        }
    return {key: value for key, value in settings.items() if value is not None}


def _translate(access: KafkaAccess, error: KafkaError, doing: str) -> Exception:
    if error.code() in _NO_POSITION:
        return OutOfStep()
    if error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
        return bad_session_timeout(access)
    if error.code() in _REFUSALS:
        return AdbanditError(f"{access} does not let us {doing}: {error.name()}")
    return Unavailable(f"{access} is not available ({error.name()} trying to {doing})")


class KafkaReader:
    def __init__(self, access: KafkaAccess, group: str, topics: Sequence[str], with_keys: bool = False) -> None:
        self._with_keys = with_keys
        self._access = access
        self._group = group
        self._sought: dict[tuple[str, int], tuple[Partition, int]] = {}
        self._given: set[tuple[str, int]] = set()
        self._rebalanced = False
        self._consumer: Any = Consumer(
            {
                **_settings(access),
                # The client insists on a name, but never uses it unless it subscribes.
                "group.id": group or "adbandit-unused",
                "enable.auto.commit": False,
                "auto.offset.reset": "error",
                "isolation.level": "read_committed",
                "fetch.wait.max.ms": FETCH_WAIT_MS,
                "fetch.queue.backoff.ms": 10,
                "session.timeout.ms": access.session_timeout_ms,
                "heartbeat.interval.ms": min(500, access.session_timeout_ms // 3),
                "partition.assignment.strategy": "range",
            }
        )
        if group:
            self._consumer.subscribe(list(topics), on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _on_assign(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        # Nothing is fetched until `seek` says from where.
        consumer.assign([])
        self._given = {(p.topic, p.partition) for p in partitions}
        self._rebalanced = True

    def _on_revoke(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        self._given = set()
        self._rebalanced = True

    def assignment(self) -> Collection[tuple[str, int]]:
        self._rebalanced = False
        return self._given

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        self._sought = {(p.topic, p.number): (p, offset) for p, offset in offsets.items()}
        try:
            self._consumer.assign([TopicPartition(p.topic, p.number, offset) for p, offset in offsets.items()])
        except KafkaException as error:
            raise _translate(self._access, error.args[0], "seek") from None

    def poll(self, limit: int, timeout: float) -> list[Records]:
        gathered: defaultdict[tuple[Any, Any], _Gathered] = defaultdict(_Gathered)
        for messages in self._consume(limit, timeout):
            if error := next(filter(None, map(Message.error, messages)), None):
                raise _translate(self._access, error, "read records")
            for topic, of_topic in groupby(messages, Message.topic):
                for number, run in groupby(of_topic, Message.partition):
                    gathered[topic, number].add(list(run), self._with_keys)
        return [some.records(self._sought[name][0]) for name, some in gathered.items()]

    def _consume(self, limit: int, timeout: float) -> Iterator[list[Message]]:
        # consume() waits until it has all that it was asked for, so the wait is for the first record only.
        asked = 1
        while asked:
            messages = self._consumer.consume(asked, timeout)
            if self._rebalanced:
                raise OutOfStep
            yield messages
            limit, timeout = limit - asked, 0
            asked = min(limit, MESSAGES_AT_ONCE) if len(messages) == asked else 0

    def positions(self) -> dict[Partition, int]:
        found = self._consumer.position([TopicPartition(*name) for name in self._sought])
        # The client has no position until it has returned something.
        return {p: max(sought, at.offset) for (p, sought), at in zip(self._sought.values(), found, strict=True)}

    def commit(self, offsets: Mapping[Partition, int], wait: bool) -> None:
        named = [TopicPartition(p.topic, p.number, offset, p.topic_id) for p, offset in offsets.items()]
        with suppress(KafkaException):
            self._consumer.commit(offsets=named, asynchronous=not wait)

    def close(self) -> None:
        self._consumer.close()


class _Gathered:
    """What is kept of one partition's messages."""

    def __init__(self) -> None:
        self._offsets: list[Sequence[int]] = []
        self._times: list[int] = []
        self._values: list[bytes | None] = []
        self._keys: list[bytes | None] = []

    def add(self, messages: list[Any], with_keys: bool) -> None:
        first, last = messages[0].offset(), messages[-1].offset()
        has_gaps = last - first >= len(messages)
        self._offsets.append([message.offset() for message in messages] if has_gaps else range(first, last + 1))
        self._times += map(itemgetter(1), map(Message.timestamp, messages))
        self._values += map(Message.value, messages)
        if with_keys:
            self._keys += map(Message.key, messages)

    def records(self, partition: Partition) -> Records:
        whole = range(self._offsets[0][0], self._offsets[-1][-1] + 1)
        offsets = whole if len(whole) == len(self._values) else list(chain.from_iterable(self._offsets))
        return Records(partition, offsets, np.array(self._times, np.int64), self._values, self._keys or ())


class KafkaWriter:
    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._batch_bytes = BATCH_BYTES
        self._doing = ""
        self._failed: list[Any] = []
        self._producer: Any = None

    def send(self, partition: Partition, values: Sequence[bytes | None], key: bytes | None = None) -> None:
        if self._producer is None:
            self._producer = self._open()
        topic, number = partition.topic, partition.number
        self._doing = f"write to {topic}"
        produce = self._producer.produce
        try:
            for value in values:
                produce(topic, value, key, number)
        except KafkaException as error:
            raise self._give_up(error.args[0]) from None

    def flush(self) -> None:
        if self._producer is None:
            return
        try:
            if self._producer.flush(DELIVERY_TIMEOUT_MS / 1000 + 1):
                raise self._give_up(KafkaError(KafkaError._MSG_TIMED_OUT))
        except KafkaException as error:
            raise self._give_up(error.args[0]) from None
        if not (failed := self._failed):
            return
        were_too_large = all(record.error() == KafkaError.MSG_SIZE_TOO_LARGE for record in failed)
        if not were_too_large or len(failed) == 1 or self._batch_bytes <= SMALLEST_BATCH_BYTES:
            raise self._give_up(failed[0].error())
        # The client does not split a batch that the broker finds too large.
        self.close()
        self._batch_bytes //= 2
        for record in failed:
            self.send(Partition(record.topic(), "", record.partition()), [record.value()], record.key())
        self.flush()

    def close(self) -> None:
        producer, self._producer, self._failed = self._producer, None, []
        if producer is not None:
            producer.purge()
            with suppress(KafkaException):
                producer.flush(0)

    def _give_up(self, error: KafkaError) -> Exception:
        self.close()
        return _translate(self._access, error, self._doing)

    def _open(self) -> Any:
        failed = self._failed
        return Producer(
            {
                **_settings(self._access),
                "enable.idempotence": True,
                "linger.ms": 20,
                "batch.size": self._batch_bytes,
                "queue.buffering.max.messages": 0,
                "delivery.timeout.ms": DELIVERY_TIMEOUT_MS,
                "delivery.report.only.error": True,
                "on_delivery": lambda _, record: failed.append(record),
            }
        )
