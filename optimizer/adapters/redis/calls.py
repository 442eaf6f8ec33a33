"""The arguments and replies of the two scripts that have many: `commit` and `image`."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

from optimizer.adapters.redis.fields import by_partition, field_of, pairs, partition_of
from optimizer.counts.journal import stamp_frame
from optimizer.counts.rows import owner_of
from optimizer.stream.ports import Partition
from optimizer.stream.store import Commit, CommitResult, ShardImage

OUTCOMES = ("impression", "click", "conversion", "duplicate", "waiting")


def commit_arguments(commit: Commit) -> list[Any]:
    arguments: list[Any] = [stamp_frame(), int(commit.mode), len(commit.updates)]
    for partition, *numbers in commit.updates:
        arguments += field_of(partition), *numbers
    arguments += len(commit.expiries), *chain.from_iterable(commit.expiries.items())
    arguments.append(len(commit.trail))
    for partition, offset, expiry in commit.trail:
        arguments += f"{expiry} {field_of(partition)}", offset
    arguments.append(len(commit.events))
    for token, *packed in commit.events:
        arguments += token, owner_of(token), *packed
    return arguments


def commit_result(replies: Sequence[Any]) -> CommitResult:
    """From each shard's reply."""
    outcomes = Counter[str]()
    for reply in replies:
        outcomes.update(dict(zip(OUTCOMES, reply[2:], strict=True)))
    clicked = [token.decode() for reply in replies for token in reply[0]]
    overgrown = [(shard, token.decode()) for shard, reply in enumerate(replies) for token in reply[1]]
    return CommitResult(outcomes, clicked, overgrown)


def image_of(
    learned: list[Any], watermarks: list[Any], trail: list[Any], waiting: bytes, stored: list[Any]
) -> ShardImage:
    oldest: dict[Partition, int] = {}
    for field, offset in pairs(trail):
        partition = partition_of(field.partition(b" ")[2])
        oldest[partition] = min(oldest.get(partition, int(offset)), int(offset))
    return ShardImage(
        list(by_partition(pairs(learned)).items()),
        list(by_partition(pairs(watermarks)).items()),
        list(oldest.items()),
        {token.decode(): (snapshot, journal) for token, snapshot, journal, _ in stored},
        {token.decode(): dict(pairs(marks)) for token, _, _, marks in stored if marks},
        waiting,
    )
