"""Compares what the store has learned with what the log still holds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Self

from optimizer.stream.ports import Log, Partition
from optimizer.stream.scan import scan
from optimizer.stream.store import Gap, Store, StoredOffsets


def in_log(partition: Partition) -> Partition:
    """As Kafka knows it, without the source that reads it."""
    return partition._replace(source="") if partition.source else partition


def lowest(offsets: Mapping[Partition, int]) -> dict[Partition, int]:
    """Where to read each of Kafka's partitions, so that none of the sources that share it misses a record."""
    return {in_log(partition): offsets[partition] for partition in sorted(offsets, key=offsets.__getitem__)[::-1]}


def ask_log(
    ask: Callable[[set[Partition]], dict[Partition, int]], partitions: Collection[Partition]
) -> dict[Partition, int]:
    """`Log.starts` or `Log.ends`, for partitions that may have a source."""
    found = ask(set(map(in_log, partitions)))
    return {partition: found[in_log(partition)] for partition in partitions}


@dataclass(frozen=True)
class Progress:
    partitions: list[Partition]
    # Workers had finished every record below these. Sources have none, since several may share a partition.
    group: dict[Partition, int]
    stored: StoredOffsets
    starts: dict[Partition, int]
    ends: dict[Partition, int]

    @classmethod
    def of(cls, log: Log, store: Store, group: str, partitions: list[Partition]) -> Self:
        # Workers may be running. In this order, each figure is at least the one before it unless data was lost.
        starts = ask_log(log.starts, partitions)
        finished = log.group_offsets(group, [partition for partition in partitions if not partition.source])
        stored = store.offsets()
        return cls(partitions, finished, stored, starts, ask_log(log.ends, partitions))

    def learned(self, partition: Partition) -> int:
        """By every shard. A topic that no worker ever read begins wherever retention has left it."""
        if partition in self.stored.learned:
            return min(self.stored.learned[partition])
        stream = partition._replace(number=0)
        read_before = any(other._replace(number=0) == stream for other in (*self.stored.learned, *self.group))
        return 0 if read_before else self.starts[partition]

    def settled(self, partition: Partition) -> int:
        """Records below this were accepted or rejected once, and a replay must judge them the same way."""
        return max(self.group.get(partition, 0), *self.stored.learned.get(partition, (0,)))

    def answered(self, partition: Partition) -> int:
        return max(self.stored.answered.get(partition, 0), self.starts[partition], self.group.get(partition, 0))

    @property
    def lags(self) -> dict[Partition, int]:
        return {partition: max(end - self.learned(partition), 0) for partition, end in self.ends.items()}

    @property
    def forgotten(self) -> int:
        """Records that workers had finished, and that the store knows nothing of."""
        return sum(max(offset - min(self.stored.learned.get(p, (0,))), 0) for p, offset in self.group.items())

    def losses(self) -> list[Gap]:
        """Why workers cannot simply go on."""
        ids = {partition.topic: partition.topic_id for partition in self.partitions}
        losses = [
            Gap("recreated", partition, 0, min(learned))
            for partition, learned in self.stored.learned.items()
            if ids.get(partition.topic, partition.topic_id) != partition.topic_id
        ]
        for partition in self.partitions:
            learned, start, end = self.learned(partition), self.starts[partition], self.ends[partition]
            if learned < start:
                losses.append(Gap("expired", partition, learned, start))
            elif (furthest := max(self.stored.learned.get(partition, (0,)))) > end:
                losses.append(Gap("truncated", partition, end, furthest))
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


def next_record_time(log: Log, partition: Partition, offset: int) -> int | None:
    """Of the first record from this offset on."""
    with closing(log.reader()) as reader:
        following = next(scan(reader, {in_log(partition): offset}, log.ends([in_log(partition)])), None)
    return int(following.times[0]) if following else None
