"""The Log port on Kafka. kafka-python administers; either client may read and write."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from optimizer.adapters.kafka.connection import open_client, translated
from optimizer.errors import AdbanditError
from optimizer.stream.access import KafkaAccess
from optimizer.stream.ports import Partition, Reader, Writer

_CLIENTS = {"kafka-python": "python_client", "confluent": "confluent_client"}


class KafkaLog:
    """Connects on first use."""

    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._connected: Any = None
        try:
            self._client = import_module(f"{__package__}.{_CLIENTS[access.client]}")
        except ModuleNotFoundError:
            raise AdbanditError('confluent-kafka is not installed: run pip install ".[confluent]"') from None

    @contextmanager
    def _admin(self, doing: str) -> Iterator[Any]:
        if self._connected is None:
            self._connected = open_client(KafkaAdminClient, self._access)
        with translated(self._access, doing):
            yield self._connected

    def partitions(self, topic: str) -> list[Partition]:
        with self._admin(f"describe {topic}") as admin:
            (found,) = admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return []
            if error is not errors.NoError:
                raise error()
        return [Partition(topic, str(found["topic_id"]), number) for number in range(len(found["partitions"]))]

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        with self._admin(f"create {topic}") as admin:
            with suppress(errors.TopicAlreadyExistsError):
                admin.create_topics({topic: {"num_partitions": partitions, "configs": dict(config)}})
            admin.wait_for_topics([topic])

    def delete(self, topics: Sequence[str], group: str) -> None:
        with self._admin("delete topics") as admin:
            admin.delete_topics(list(topics), raise_errors=False)
            _once_coordinated(lambda: admin.delete_groups([group]))

    def config(self, topic: str) -> dict[str, str]:
        with self._admin(f"read the settings of {topic}") as admin:
            found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return {key: entry["value"] for key, entry in found["topic"][topic].items()}

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST)

    def _offsets(self, partitions: Collection[Partition], which: OffsetSpec) -> dict[Partition, int]:
        named = {TopicPartition(p.topic, p.number): p for p in partitions}
        with self._admin("list offsets") as admin:
            found = admin.list_partition_offsets(dict.fromkeys(named, which), "read_committed")
        return {partition: found[name].offset for name, partition in named.items()}

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self._admin(f"read the offsets of group {group}") as admin:
            found = _once_coordinated(lambda: admin.list_group_offsets(group))[group]
        offsets = ((p, found.get(TopicPartition(p.topic, p.number))) for p in partitions)
        # Our commits carry the topic's id, so that a late one cannot apply to a recreated topic.
        # confluent-kafka ends it with a NUL.
        return {
            p: at.offset
            for p, at in offsets
            if at and at.offset >= 0 and (at.metadata or "").rstrip("\0") in ("", p.topic_id)
        }

    def reader(self, with_keys: bool = False) -> Reader:
        reader: Reader = self._client.KafkaReader(self._access, "", (), with_keys)
        return reader

    def group_reader(self, group: str, topics: Sequence[str]) -> Reader:
        reader: Reader = self._client.KafkaReader(self._access, group, topics)
        return reader

    def writer(self) -> Writer:
        writer: Writer = self._client.KafkaWriter(self._access)
        return writer

    def close(self) -> None:
        if self._connected is not None:
            self._connected.close()
            self._connected = None


def _once_coordinated(call: Callable[[], Any]) -> Any:
    """A new cluster has no group coordinator until the first request for one."""
    starting = (
        errors.CoordinatorNotAvailableError,
        errors.CoordinatorLoadInProgressError,
        errors.NotCoordinatorError,
    )
    for _ in range(20):
        with suppress(*starting):
            return call()
        time.sleep(0.1)
    return call()
