"""Reads the rejected topic."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from optimizer.encoding import DECODE_ERRORS
from optimizer.events.messages import Rejection
from optimizer.stream.ports import Log, Partition
from optimizer.stream.scan import partitions_of, scan_retained

_MISREAD = ("invalid_field", "invalid_json", "invalid_avro")
_decode_rejection = msgspec.json.Decoder(Rejection).decode


def origin_of(rejection: Rejection) -> Partition:
    return Partition(rejection.topic, rejection.topic_id, rejection.partition, rejection.source)


def read_rejections(log: Log, topic: str, last: int | None = None) -> Iterator[Rejection]:
    """Each once, although a crash can publish one twice. `last` limits the records of each partition."""
    seen: defaultdict[Partition, set[int]] = defaultdict(set)
    for records in scan_retained(log, partitions_of(log, topic), last):
        for value in records.values:
            # An existing topic may hold other programs' records too.
            with suppress(*DECODE_ERRORS):
                rejection = _decode_rejection(value or b"")
                if rejection.offset not in (offsets := seen[origin_of(rejection)]):
                    offsets.add(rejection.offset)
                    yield rejection


class Verdict(NamedTuple):
    """What a replay needs to know of a rejection."""

    reason: str
    experiment: str | None


def rejected_since(log: Log, topic: str, starts: Mapping[Partition, int]) -> dict[Partition, dict[int, Verdict]]:
    """For each partition, the rejected offsets from its start on."""
    found: dict[Partition, dict[int, Verdict]] = {partition: {} for partition in starts}
    for rejection in read_rejections(log, topic) if starts else ():
        origin = origin_of(rejection)
        # A source's mapping may have been mended since, and such a record cannot have been sent again.
        was_misread = rejection.source and rejection.reason in _MISREAD
        if origin in starts and rejection.offset >= starts[origin] and not was_misread:
            found[origin][rejection.offset] = Verdict(rejection.reason, rejection.experiment)
    return found
