"""Compares what the store has learned with what the log still holds."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from optimizer.services import Services
from optimizer.stream.ports import Partition
from optimizer.stream.scan import partitions_of, scan
from optimizer.stream.store import Gap, StoredOffsets


@dataclass(frozen=True)
class Progress:
    partitions: list[Partition]
    group: dict[Partition, int]
    stored: StoredOffsets
    starts: dict[Partition, int]
    ends: dict[Partition, int]

    @classmethod
    def measure(cls, services: Services) -> Self:
        log, topics = services.log, services.topics
        # Workers may be running. In this order, each figure is at least the one before it unless data was lost.
        partitions = partitions_of(log, *topics.events)
        starts = log.starts(partitions)
        group = log.group_offsets(topics.group, partitions)
        stored = services.store.progress()
        return cls(partitions, group, stored, starts, log.ends(partitions))

    def learned(self, partition: Partition) -> int:
        """A topic that no worker ever read begins wherever retention has left it."""
        if partition in self.stored.learned:
            return self.stored.learned[partition]
        read_before = any(other.topic_id == partition.topic_id for other in (*self.stored.learned, *self.group))
        return 0 if read_before else self.starts[partition]

    def answered(self, partition: Partition) -> int:
        return max(self.stored.answered.get(partition, self.starts[partition]), self.group.get(partition, 0))

    @property
    def lags(self) -> dict[Partition, int]:
        return {partition: max(end - self.learned(partition), 0) for partition, end in self.ends.items()}

    @property
    def forgotten(self) -> int:
        """Records that workers had finished, and that the store knows nothing of."""
        return sum(max(offset - self.stored.learned.get(p, 0), 0) for p, offset in self.group.items())

    def losses(self) -> list[Gap]:
        """Why workers cannot simply go on."""
        ids = {partition.topic: partition.topic_id for partition in self.partitions}
        losses = [
            Gap("recreated", partition, 0, learned)
            for partition, learned in self.stored.learned.items()
            if ids.get(partition.topic, partition.topic_id) != partition.topic_id
        ]
        for partition in self.partitions:
            learned, start, end = self.learned(partition), self.starts[partition], self.ends[partition]
            if learned < start:
                losses.append(Gap("expired", partition, learned, start))
            elif learned > end:
                losses.append(Gap("truncated", partition, end, learned))
        return losses


def describe_losses(gaps: Sequence[Gap]) -> str:
    sentences = []
    for topic in dict.fromkeys(gap.partition.topic for gap in gaps if gap.cause == "recreated"):
        counted = sum(gap.end for gap in gaps if gap.cause == "recreated" and gap.partition.topic == topic)
        sentences.append(
            f"{topic} was deleted and recreated. The counts include {counted:,} records of the old topic, "
            "and any that were still unread are lost."
        )
    for gap in gaps:
        stretch = f"{gap.end - gap.start:,} records of {gap.partition} (offsets {gap.start} to {gap.end - 1})"
        if gap.cause == "expired":
            sentences.append(f"Kafka's retention removed {stretch} that are not in the counts.")
        elif gap.cause == "truncated":
            sentences.append(f"Kafka lost {stretch} that are already in the counts.")
    return " ".join(sentences)


def dated(services: Services, gap: Gap) -> Gap:
    """With the time of the first record that follows it."""
    log, resumed_at = services.log, services.now_ms()
    if gap.cause == "expired":
        with closing(log.reader()) as reader:
            following = next(scan(reader, {gap.partition: gap.end}, log.ends([gap.partition])), None)
        resumed_at = following.times[0] if following else resumed_at
    return replace(gap, resumed_at=resumed_at)
