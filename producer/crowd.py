"""Plays the ad server for a crowd of visitors: asks for an ad, shows it, and clicks if the visitor would."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice, repeat

import msgspec

from optimizer.arrays import Bools
from optimizer.encoding import DECODE_ERRORS, encode
from optimizer.errors import AdbanditError, OutOfStep
from optimizer.events.messages import Click, Context, Decision, Request
from optimizer.services import Services
from optimizer.stream.ports import Reader
from optimizer.stream.scan import BATCH_RECORDS, partitions_of
from optimizer.stream.topic_writer import TopicWriter
from producer.files.matrix import Visitors
from producer.pace import Pace

POLL_S = 0.1
PATIENCE_S = 20.0

# Whether they would click each ad, their features, and who they are.
Visitor = tuple[Bools, Context | None, str | None]

_decode_decision = msgspec.json.Decoder(Decision).decode


class Crowd:
    """`name` is hex digits that start its ids. Each run needs a new one, or its views would be taken for copies."""

    def __init__(
        self, services: Services, experiment: str, name: str, arms: Sequence[str], in_flight: int, rate: float | None
    ) -> None:
        self._services = services
        self._experiment = experiment
        self._columns = {arm: column for column, arm in enumerate(arms)}
        self._in_flight = in_flight
        self._pace = Pace(rate)
        self._name = name
        self._waiting: dict[str, Bools] = {}
        self.arrived = self.served = 0

    def visit(self, chunks: Iterable[Visitors], patience: float, unattended: bool) -> Iterator[int]:
        """Yields the visitors served so far, each time that requests are out and await their decisions.

        An `unattended` crowd carries on when it gets no ad, or one that it doesn't know and so never clicks.
        """
        log, topics = self._services.log, self._services.topics
        visitors = (visitor for chunk in chunks for visitor in _one_by_one(chunk))
        # One partition keeps each click ahead of the next request.
        lane = int(self._name, 16) if self._in_flight == 1 else None
        with closing(log.writer()) as writer, closing(log.reader()) as reader:
            reader.seek(log.ends(partitions_of(log, topics.decisions)))
            topic, feedback = TopicWriter(log, writer, topics.events[0]), list[bytes]()
            heard_at = time.monotonic()
            while True:
                room = self._pace.allow(
                    self._in_flight - len(self._waiting), may_wait=not self._waiting and not feedback
                )
                requests = self._admit(islice(visitors, room))
                topic.send(feedback + requests, lane)
                writer.flush()
                if room and not self._waiting:
                    return
                if len(requests) == len(self._waiting):
                    heard_at = time.monotonic()
                yield self.served
                waiting = len(self._waiting)
                feedback = self._show(reader, unattended) if waiting else []
                if len(self._waiting) < waiting:
                    heard_at = time.monotonic()
                if self._waiting and time.monotonic() - heard_at > patience:
                    raise AdbanditError(
                        f"No optimizer answered for {patience:g} s, after {self.served:,} visitors were served. "
                        "Start `adbandit optimize` with the same --kafka and --namespace, or let it catch up."
                    )

    def _admit(self, visitors: Iterable[Visitor]) -> list[bytes]:
        requests = []
        for outcomes, context, user in visitors:
            view = f"{self._name}-{self.arrived}"
            self.arrived += 1
            self._waiting[view] = outcomes
            requests.append(encode(Request(self._experiment, view, user=user or None, context=context or None)))
        return requests

    def _show(self, reader: Reader, unattended: bool) -> list[bytes]:
        """Impressions and clicks for the decisions that have come."""
        feedback = []
        for decision, record in self._decisions(reader):
            # The topic also holds other callers' decisions, and after a crash ours may come twice.
            if (outcomes := self._waiting.pop(decision.id, None)) is None:
                continue
            column = self._columns.get(decision.arm or "")
            if column is None and decision.reason != "fallback" and not unattended:
                problem = decision.reason or f"the file has no column for {decision.arm!r}"
                raise AdbanditError(f"Stopped after {self.served:,} visitors, with no ad to show: {problem}.")
            if decision.arm is None:
                continue
            # A decision holds all that its impression needs, so it goes back whole.
            feedback.append(record.replace(b"{", b'{"type":"impression",', 1))
            self.served += 1
            if column is not None and outcomes[column]:
                feedback.append(encode(Click(decision.id, self._experiment)))
        return feedback

    def _decisions(self, reader: Reader) -> Iterator[tuple[Decision, bytes]]:
        try:
            polled = reader.poll(BATCH_RECORDS, POLL_S)
        except OutOfStep:
            raise AdbanditError("Kafka dropped decisions before they were read.") from None
        for value in (value for records in polled for value in records.values if value):
            try:
                yield _decode_decision(value), value
            except DECODE_ERRORS:
                continue


def _one_by_one(chunk: Visitors) -> Iterator[Visitor]:
    return zip(chunk.outcomes, chunk.contexts or repeat(None), chunk.users or repeat(None), strict=False)
