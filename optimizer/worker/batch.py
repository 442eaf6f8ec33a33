"""Sorts polled records into events to learn, requests to answer and records to reject."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from optimizer.counts.rows import REJECTED_ROW, pack_event
from optimizer.encoding import encode
from optimizer.errors import Unusable
from optimizer.events.admit import decode, envelope_of, unknown_experiment
from optimizer.events.messages import Rejection, Request
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.limits import MAX_NAME_LENGTH, MAX_RECORD_BYTES
from optimizer.serving.decide import refusal
from optimizer.stream.ports import Partition, Records
from optimizer.stream.store import Lesson
from optimizer.worker.cursor import Cursor


@dataclass(slots=True)
class Asked:
    """One experiment's requests, and for each the list of its partition's decisions."""

    requests: list[Request] = field(default_factory=list)
    outboxes: list[list[bytes]] = field(default_factory=list)


class Batch:
    """Changes nothing, and comes out the same whether or not the batch before it has been committed."""

    def __init__(
        self,
        polled: Sequence[Records],
        cursors: Mapping[Partition, Cursor],
        experiments: Mapping[str, Experiment],
        now_ms: int,
    ) -> None:
        self.polled, self.experiments, self.now_ms = polled, experiments, now_ms
        self.size = sum(len(records.offsets) for records in polled)
        self.lessons: defaultdict[str, Lesson] = defaultdict(Lesson)
        self.asked: defaultdict[str, Asked] = defaultdict(Asked)
        self.decisions: dict[Partition, list[bytes]] = {}
        self.rejections: list[Rejection] = []
        self.request_times: list[int] = []
        self.ends: dict[Partition, int] = {}
        for records in polled:
            self._add(records, cursors[records.partition])

    @property
    def has_doubts(self) -> bool:
        """Whether newer definitions could change how a record was sorted."""
        return bool(self.rejections) or not self.asked.keys() <= self.experiments.keys()

    def _add(self, records: Records, cursor: Cursor) -> None:
        partition, offsets, times, values = records
        self.ends[partition] = offsets[-1] + 1
        outbox = self.decisions[partition] = []
        learned, answered = cursor.offsets
        learn_from = bisect_left(offsets, learned)
        answer_from = len(offsets) if answered is None else bisect_left(offsets, answered)
        new_from = bisect_left(offsets, cursor.settled)
        # Never before the clock: a record stamped long ago has still only just arrived.
        arrived = max(cursor.clock * 1000, min(max(times), self.now_ms))
        experiments, asked, lessons, now_ms = self.experiments, self.asked, self.lessons, self.now_ms
        rejected_before = cursor.rejected_before
        for index, value in enumerate(values):
            try:
                if rejected_before and offsets[index] in rejected_before:
                    raise Unusable("rejected_before", "")
                message = decode(value)
                if isinstance(message, Request):
                    if index >= answer_from:
                        waiting = asked[message.experiment]
                        waiting.requests.append(message)
                        waiting.outboxes.append(outbox)
                        self.request_times.append(times[index])
                elif index >= learn_from:
                    if (experiment := experiments.get(message.experiment)) is None:
                        raise unknown_experiment(message.experiment)
                    expiry = (arrived + experiment.horizon_ms) // 1000 + 1
                    event = pack_event(message, experiment, times[index], now_ms, expiry, index >= new_from)
                    lessons[experiment.token].events[message.source].append(event)
            except Unusable as problem:
                self._reject(records, index, problem, cursor, index >= learn_from, index >= answer_from)

    def _reject(
        self, records: Records, index: int, problem: Unusable, cursor: Cursor, learn: bool, answer: bool
    ) -> None:
        partition, offset, value = records.partition, records.offsets[index], records.values[index]
        envelope = envelope_of(value)
        name, view = _name(envelope.experiment), _name(envelope.id)
        if answer and envelope.type == "request" and name and view:
            self.decisions[partition].append(encode(refusal(Request(name, view), "invalid_request")))
        if not learn:
            return
        if offset in cursor.rejected_before:
            owner = self.experiments.get(cursor.rejected_before[offset], UNCLAIMED)
        else:
            owner = self.experiments.get(name, UNCLAIMED)
            self.rejections.append(
                Rejection(
                    problem.reason,
                    problem.detail,
                    owner.name or None,
                    *partition,
                    offset,
                    records.times[index],
                    len(value or b""),
                    value and value[:MAX_RECORD_BYTES],
                )
            )
        self.lessons[owner.token].rows.append(REJECTED_ROW)


def _name(field: object) -> str:
    return field if isinstance(field, str) and len(field) <= MAX_NAME_LENGTH else ""
