"""The Log port on Kafka. kafka-python administers; either client may read and write."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from threading import Lock
from typing import Any

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from optimizer.adapters.kafka.connection import REQUEST_TIMEOUT_MS, open_client, translated
from optimizer.errors import AdbanditError, Unavailable
from optimizer.stream.access import KafkaAccess
from optimizer.stream.ports import Partition, Reader, Writer

_CLIENTS = {"kafka-python": "python_client", "confluent": "confluent_client"}
# Long enough for a leader or the group's coordinator to move to another broker.
RETRY_S = 2
_PASSING = errors.RetriableError, errors.UnknownBrokerIdError


class KafkaLog:
    """Connects on first use. Threads may share it."""

    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._admin: Any = None
        self._turn = Lock()
        try:
            self._client = import_module(f"{__package__}.{_CLIENTS[access.client]}")
        except ModuleNotFoundError:
            raise AdbanditError('confluent-kafka is not installed: run pip install ".[confluent]"') from None

    def partitions(self, topic: str) -> list[Partition]:
        def describe(admin: Any) -> Any:
            (found,) = admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise error()
            return found

        found = self._ask(f"describe {topic}", describe)
        # Kafka before 2.8 and Event Hubs give no id, and so every topic of theirs has the id "None".
        return [Partition(topic, str(found.get("topic_id")), number) for number in range(len(found["partitions"]))]

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        def create(admin: Any) -> None:
            with suppress(errors.TopicAlreadyExistsError):
                admin.create_topics({topic: {"num_partitions": partitions, "configs": dict(config)}})
            admin.wait_for_topics([topic])

        self._ask(f"create {topic}", create)

    def delete(self, topics: Sequence[str], group: str) -> None:
        self._ask("delete topics", lambda admin: admin.delete_topics(list(topics), raise_errors=False))
        self._ask(f"delete group {group}", lambda admin: admin.delete_groups([group]))

    def config(self, topic: str) -> dict[str, str]:
        wanted = [ConfigResource("topic", topic)]
        found = self._ask(
            f"read the settings of {topic}", lambda admin: admin.describe_configs(wanted, config_filter="all")
        )
        return {key: entry["value"] for key, entry in found["topic"][topic].items()}

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST)

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        found = self._ask(f"read the offsets of group {group}", lambda admin: admin.list_group_offsets(group))[group]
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
        admin, self._admin = self._admin, None
        if admin is not None:
            admin.close()

    def _offsets(self, partitions: Collection[Partition], which: OffsetSpec) -> dict[Partition, int]:
        names = {p: TopicPartition(p.topic, p.number) for p in partitions}
        wanted = dict.fromkeys(names.values(), which)
        found = self._ask("list offsets", lambda admin: admin.list_partition_offsets(wanted, "read_committed"))
        return {partition: found[name].offset for partition, name in names.items()}

    def _ask(self, doing: str, call: Callable[[Any], Any]) -> Any:
        """One thread at a time, because a failure closes the client."""
        if not self._turn.acquire(timeout=REQUEST_TIMEOUT_MS / 1000):
            raise Unavailable(f"{self._access} is not available (no answer trying to {doing})")
        try:
            with translated(self._access, doing):
                return self._with_retries(call)
        finally:
            self._turn.release()

    def _with_retries(self, call: Callable[[Any], Any]) -> Any:
        deadline = time.monotonic() + RETRY_S
        while True:
            self._admin = self._admin or open_client(KafkaAdminClient, self._access)
            try:
                return call(self._admin)
            except errors.KafkaError as error:
                # The client never forgets a group's coordinator, even after another broker has taken over.
                self.close()
                if not isinstance(error, _PASSING) or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)
