"""Writes to a topic whose partitions the caller does not care about."""

from collections.abc import Sequence

from optimizer.stream.ports import Log, Partition, Writer
from optimizer.stream.scan import partitions_of


class TopicWriter:
    def __init__(self, log: Log, writer: Writer, topic: str) -> None:
        self._log = log
        self._writer = writer
        self._topic = topic
        self._partitions: list[Partition] = []
        self._turn = 0

    def send(self, values: Sequence[bytes], lane: int | None = None) -> None:
        """Records of one lane stay in order. Without a lane, calls take the partitions in turn."""
        if not values:
            return
        self._partitions = self._partitions or partitions_of(self._log, self._topic)
        self._turn += 1
        self._writer.send(self._partitions[(self._turn if lane is None else lane) % len(self._partitions)], values)
