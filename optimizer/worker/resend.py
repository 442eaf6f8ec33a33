"""Sends rejected records again, once whatever was wrong with them has been fixed."""

from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

import msgspec

from optimizer.counts.rows import pack_event
from optimizer.encoding import encode
from optimizer.errors import Unusable
from optimizer.events.admit import decode
from optimizer.events.messages import Rejection, Request
from optimizer.events.rejections import read_rejections
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.topic_writer import TopicWriter

OFFSETS_PER_SOURCE = 4096
FLUSH_EVERY = 10_000


class Resent(NamedTuple):
    sent: int
    still_unusable: int


def resend_rejected(services: Services) -> Resent:
    log, experiments, now_ms = services.log, services.fresh_catalog().experiments, services.now_ms()
    sent = still_unusable = 0
    with closing(log.writer()) as writer:
        topic = TopicWriter(log, writer, services.topics.events[0])
        for rejection in read_rejections(log, services.topics.rejected):
            if (value := _second_try(rejection, experiments, now_ms)) is None:
                still_unusable += 1
                continue
            topic.send([value], lane=rejection.partition)
            sent += 1
            if not sent % FLUSH_EVERY:
                writer.flush()
        writer.flush()
    return Resent(sent, still_unusable)


def _second_try(rejection: Rejection, experiments: Mapping[str, Experiment], now_ms: int) -> bytes | None:
    """The event with its original time, marked so that it counts once however often it is sent."""
    try:
        event = decode(rejection.record)
        if isinstance(event, Request) or event.experiment not in experiments:
            return None
        pack_event(event, experiments[event.experiment], rejection.timestamp, now_ms)
    except Unusable:
        return None
    if event.source is None:
        block, seq = divmod(rejection.offset, OFFSETS_PER_SOURCE)
        event = msgspec.structs.replace(event, source=f"{rejection.topic_id}/{rejection.partition}/{block}", seq=seq)
    return encode(msgspec.structs.replace(event, ts=event.ts or rejection.timestamp))
