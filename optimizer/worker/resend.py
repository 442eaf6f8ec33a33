"""Sends rejected records again, once whatever was wrong with them has been fixed."""

from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

from optimizer.encoding import encode
from optimizer.errors import Unusable
from optimizer.events.admit import admit
from optimizer.events.codecs import decode
from optimizer.events.messages import Rejection, Request
from optimizer.events.rejections import origin_of, read_rejections
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.progress import in_log
from optimizer.stream.topic_writer import TopicWriter

OFFSETS_PER_SOURCE = 4096
FLUSH_EVERY = 10_000


class Resent(NamedTuple):
    sent: int
    still_unusable: int


def resend_rejected(services: Services, with_too_old: bool = False) -> Resent:
    """`with_too_old` is the user's word that those events are no copies of ones that were counted."""
    log, experiments, now_ms = services.log, services.fresh_catalog().experiments, services.now_ms()
    sent = still_unusable = 0
    with closing(log.writer()) as writer:
        topic = TopicWriter(log, writer, services.topics.events[0])
        for rejection in read_rejections(log, services.topics.rejected):
            is_wanted = with_too_old or rejection.reason != "too_old"
            if not is_wanted or (value := _second_try(rejection, experiments, now_ms)) is None:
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
        event = decode(rejection.record, experiments)
        if isinstance(event, Request):
            return None
        experiment = admit(event, experiments, rejection.timestamp, now_ms)
    except Unusable:
        return None
    if rejection.offset < experiment.first_offsets.get(in_log(origin_of(rejection)), 0):
        return None
    if event.source is None:
        block, event.seq = divmod(rejection.offset, OFFSETS_PER_SOURCE)
        event.source = (
            f"{rejection.topic_id}/{rejection.partition}/{block}{rejection.source and '/'}{rejection.source}"[:256]
        )
    return encode(event)
