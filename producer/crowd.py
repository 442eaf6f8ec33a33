"""Plays the ad server for a crowd of visitors: asks for an ad, shows it, and clicks if the visitor would."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import msgspec

from optimizer.arrays import Bools
from optimizer.encoding import DECODE_ERRORS, encode
from optimizer.errors import AdbanditError, OutOfStep
from optimizer.events.messages import Click, Decision, Impression, Request
from optimizer.services import Services
from optimizer.stream.ports import Reader
from optimizer.stream.scan import BATCH_RECORDS, partitions_of
from optimizer.stream.topic_writer import TopicWriter
from producer.pace import Pace

POLL_S = 0.1
PATIENCE_S = 20.0

_decode_decision = msgspec.json.Decoder(Decision).decode


class Crowd:
    """Each crowd has ids of its own, so a second run's clicks cannot land on the first run's ads."""

    def __init__(
        self, services: Services, experiment: str, arms: Sequence[str], in_flight: int, rate: float | None
    ) -> None:
        self._services = services
        self._experiment = experiment
        self._columns = {arm: column for column, arm in enumerate(arms)}
        self._in_flight = in_flight
        self._pace = Pace(rate)
        self._name = secrets.token_hex(8)
        self._waiting: dict[str, Bools] = {}
        self.arrived = self.served = self.clicks = 0

    def visit(self, outcomes: Iterable[Bools], patience: float = PATIENCE_S) -> Iterator[int]:
        """Yields the visitors served so far, each time that requests are out and await their decisions."""
        log, topics = self._services.log, self._services.topics
        visitors = (visitor for chunk in outcomes for visitor in chunk)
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
                if feedback or len(requests) == len(self._waiting):
                    heard_at = time.monotonic()
                yield self.served
                feedback = self._show(reader) if self._waiting else []
                if not feedback and self._waiting and time.monotonic() - heard_at > patience:
                    raise AdbanditError(
                        f"No optimizer answered for {patience:g} s, after {self.served:,} visitors were served. "
                        "Start `adbandit optimize` with the same --kafka and --namespace, or let it catch up."
                    )

    def _admit(self, visitors: Iterable[Bools]) -> list[bytes]:
        requests = []
        for visitor in visitors:
            view = f"{self._name}-{self.arrived}"
            self.arrived += 1
            self._waiting[view] = visitor
            requests.append(encode(Request(self._experiment, view)))
        return requests

    def _show(self, reader: Reader) -> list[bytes]:
        """Impressions and clicks for the decisions that have come."""
        feedback = []
        for decision in self._decisions(reader):
            # The topic also holds other callers' decisions, and after a crash ours may come twice.
            if (visitor := self._waiting.pop(decision.id, None)) is None:
                continue
            if decision.arm not in self._columns or decision.arm is None:
                problem = decision.reason or f"the file has no column for {decision.arm!r}"
                raise AdbanditError(f"Stopped after {self.served:,} visitors, with no ad to show: {problem}.")
            shown = Impression(self._experiment, decision.id, decision.arm, decision.probability, decision.group)
            feedback.append(encode(shown))
            self.served += 1
            if visitor[self._columns[decision.arm]]:
                feedback.append(encode(Click(decision.id, self._experiment)))
                self.clicks += 1
        return feedback

    def _decisions(self, reader: Reader) -> Iterator[Decision]:
        try:
            polled = reader.poll(BATCH_RECORDS, POLL_S)
        except OutOfStep:
            raise AdbanditError("Kafka dropped decisions before they were read.") from None
        for value in (value for records in polled for value in records.values):
            try:
                yield _decode_decision(value or b"")
            except DECODE_ERRORS:
                continue
