"""Sorts polled records into events to learn, requests to answer and records to set aside."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from optimizer.arrays import Bools, Ints
from optimizer.counts.packing import ORIGIN, Array, Column, Packer, expiry_after, identify
from optimizer.counts.rows import Fate
from optimizer.encoding import encode
from optimizer.errors import Unavailable, Unusable
from optimizer.events.admit import admit
from optimizer.events.codecs import decode, envelope_of
from optimizer.events.messages import Event, Message, Outcome, Rejection, Request
from optimizer.experiments.durations import format_duration
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.limits import MAX_NAME_LENGTH, MAX_RECORD_BYTES
from optimizer.serving.requests import refusal
from optimizer.stream.ports import Partition, Records
from optimizer.stream.progress import in_log
from optimizer.worker.cursor import Cursor

Codec = Callable[[bytes | None, Mapping[str, Experiment]], Message | None]


class SourceAway(Unavailable):
    """A source's records cannot be read for now, because its schema registry is away."""

    def __init__(self, source: str, cause: Unavailable) -> None:
        super().__init__(str(cause))
        self.source = source


class Rules(NamedTuple):
    """All that decides what becomes of a record, besides its cursor."""

    experiments: Mapping[str, Experiment]
    # By the source's name. A codec returns None for a record that is not ours.
    codecs: Mapping[str, Codec]
    # As `Store.remembers`.
    remembers: Callable[[bytes], list[bool]]
    # Epoch milliseconds. Ids from before this have been forgotten.
    remembers_from: int = 0
    # Given while ids may be remembered by other digests. It changes those digests in the origins.
    find_old_digests: Callable[[list[Event], Array], None] | None = None


@dataclass(slots=True)
class Asked:
    """One experiment's requests, and for each the list of its partition's decisions."""

    requests: list[Request] = field(default_factory=list)
    outboxes: list[list[bytes]] = field(default_factory=list)


class Batch:
    """Changes nothing. Unless it `has_old_outcomes`, it can be made before the batch ahead of it is committed."""

    def __init__(self, polled: Sequence[Records], cursors: Iterable[Cursor], rules: Rules, now_ms: int) -> None:
        self.polled, self.rules, self.now_ms = polled, rules, now_ms
        self.size = sum(len(records.offsets) for records in polled)
        by_partition = {records.partition: records for records in polled}
        # Sources that share a topic each get its records.
        self.parts = [(c, records) for c in cursors if (records := by_partition.get(in_log(c.partition)))]
        self.asked: defaultdict[str, Asked] = defaultdict(Asked)
        self.decisions: dict[Partition, list[bytes]] = {}
        self.request_times: list[int] = []
        self.rejections: list[Rejection] = []
        self.events: list[Event] = []
        # Whether newer definitions could change how a record was sorted.
        self.has_doubts = False
        self.has_old_outcomes = False
        # The experiment's name, the part, the offset and the fate of each record that is set aside.
        self._set_aside: list[tuple[str | None, int, int, int]] = []
        places = [self._read(number) for number in range(len(self.parts))]
        self.has_doubts |= not self.asked.keys() <= rules.experiments.keys()
        self._pack(places)

    @property
    def ends(self) -> dict[Partition, int]:
        return {cursor.partition: records.offsets[-1] + 1 for cursor, records in self.parts}

    def _read(self, part: int) -> list[int]:
        """Returns the places in the records of the events that it admitted."""
        cursor, records = self.parts[part]
        offsets, times, places = records.offsets, records.times, list[int]()
        outbox = self.decisions.setdefault(cursor.partition, [])
        learn_from = bisect_left(offsets, min(cursor.learned)) if cursor.learned else len(offsets)
        answer_from = len(offsets) if cursor.answered is None else bisect_left(offsets, cursor.answered)
        codec = self.rules.codecs[cursor.partition.source] if cursor.partition.source else decode
        experiments, asked, events, request_times = self.rules.experiments, self.asked, self.events, self.request_times
        now_ms, rejected_before, first = self.now_ms, cursor.rejected_before, min(learn_from, answer_from)
        for place, value in enumerate(records.values[first:], first):
            message = None
            try:
                message = codec(value, experiments)
                if type(message) is Request:
                    if place >= answer_from:
                        waiting = asked[message.experiment]
                        waiting.requests.append(message)
                        waiting.outboxes.append(outbox)
                        request_times.append(times[place])
                elif place >= learn_from:
                    if message is None or (rejected_before and offsets[place] in rejected_before):
                        self._set_aside_again(part, offsets[place])
                    else:
                        admit(message, experiments, times[place], now_ms)  # type: ignore[arg-type]
                        events.append(message)  # type: ignore[arg-type]
                        places.append(place)
            except Unusable as problem:
                if place >= answer_from:
                    outbox += _refusals(value, experiments)
                if place >= learn_from:
                    self._reject(part, place, problem, message)
            except Unavailable as error:
                raise SourceAway(cursor.partition.source, error) from None
        return places

    def _set_aside_again(self, part: int, offset: int) -> None:
        """As it was rejected before, or else as skipped."""
        self.has_doubts = True
        if verdict := self.parts[part][0].rejected_before.get(offset):
            fate = Fate.TOO_OLD if verdict.reason == "too_old" else Fate.REJECTED
            self._set_aside.append((verdict.experiment, part, offset, fate))
        else:
            self._set_aside.append((None, part, offset, Fate.SKIPPED))

    def _reject(self, part: int, place: int, problem: Unusable, message: Message | None) -> None:
        cursor, records = self.parts[part]
        partition, offset, value = cursor.partition, records.offsets[place], records.values[place]
        is_foreign = problem.reason == "unknown_experiment"
        self.has_doubts = True
        if offset in cursor.rejected_before or (is_foreign and partition.source):
            return self._set_aside_again(part, offset)
        if is_foreign and offset < cursor.settled:
            # It was counted once, so its experiment has been deleted since.
            return None
        # A source's record may hold personal data that must not outlive its own topic.
        kept = (problem.record or (message and encode(message)) or None) if partition.source else value
        name = envelope_of(kept, self.rules.experiments).experiment
        owner = name if isinstance(name, str) and name in self.rules.experiments else None
        origin = partition.topic, partition.topic_id, partition.number, offset, records.times[place]
        record = len(value or b""), kept and kept[:MAX_RECORD_BYTES]
        self.rejections.append(Rejection(problem.reason, problem.detail, owner, *origin, *record, partition.source))
        self._set_aside.append((owner, part, offset, Fate.TOO_OLD if problem.reason == "too_old" else Fate.REJECTED))
        return None

    def _pack(self, places: list[list[int]]) -> None:
        events, origins = self.events, np.zeros(len(self.events), ORIGIN)
        origins["event"] = np.arange(len(events))
        origins["partition"] = np.repeat(np.arange(len(places)), list(map(len, places)))
        origins["offset"] = self._of_records("offsets", places)
        identify(events, origins)
        if self.rules.find_old_digests:
            self.rules.find_old_digests(events, origins)
        names = list(map(attrgetter("experiment"), events))
        named = {*names, *(name for name, *_ in self._set_aside)}
        # Last, so that a click that names no experiment comes after the impressions of its batch.
        self.experiments = [*filter(None, map(self.rules.experiments.get, filter(None, named))), UNCLAIMED]
        numbers = {experiment.name or None: number for number, experiment in enumerate(self.experiments)}
        origins["experiment"] = np.fromiter(map(numbers.__getitem__, names), np.int64, len(events))

        times = np.fromiter(map(attrgetter("ts"), events), np.int64, len(events))
        created, horizons, remembers_from = self._lifetimes(None in names)[:, origins["experiment"]]
        own_times = np.maximum(times, created)
        too_old = self._too_old(origins, own_times, horizons, remembers_from)
        if too_old.any():
            self._spare_outcomes_of_known_views(origins["id"], too_old)
            flat = [place for some in places for place in some]
            for number in np.flatnonzero(too_old).tolist():
                problem = Unusable("too_old", _too_old_detail(int(horizons[number])))
                self._reject(int(origins["partition"][number]), flat[number], problem, events[number])
        arrived = np.minimum(self._of_records("times", places), self.now_ms)
        expiries = expiry_after(np.maximum(own_times, arrived), horizons)

        packer, kept = Packer(self.experiments), ~too_old
        admitted = list(compress(events, kept.tolist())), origins.compress(kept), times[kept], expiries[kept]
        self.packed, self.names = packer.pack(*admitted, self._fates(numbers)), packer.names
        if any(experiment.first_offsets for experiment in self.experiments):
            self.packed = self.packed.only(self._is_of_this_generation)

    def _of_records(self, column: str, places: list[list[int]]) -> Ints:
        values = [getattr(records, column) for _, records in self.parts]
        return np.array(
            [some[place] for some, wanted in zip(values, places, strict=True) for place in wanted], np.int64
        )

    def _lifetimes(self, with_unclaimed: bool) -> Ints:
        """Each experiment's time of creation, its horizon, and the time from which its ids are remembered."""
        rows = [
            (e.created_at, e.horizon_ms, max(e.remembers_from, self.rules.remembers_from)) for e in self.experiments
        ]
        if with_unclaimed and (everyone := self.rules.experiments.values()):
            # An event that names no experiment may be for any of them.
            rows[-1] = max(e.created_at for e in everyone), max(e.horizon_ms for e in everyone), rows[-1][2]
        return np.array(rows, np.int64).T

    def _too_old(self, origins: Array, times: Ints, horizons: Ints, remembers_from: Ints) -> Bools:
        """Whether an earlier copy may have been forgotten. A file's records are told apart by their marks instead."""
        watermarks = [max(c.watermark, watermark_of(records.times, self.now_ms)) for c, records in self.parts]
        settled = np.array([cursor.settled for cursor, _ in self.parts])[origins["partition"]]
        forgotten = (times + horizons < np.array(watermarks)[origins["partition"]] * 1000) | (times < remembers_from)
        too_old: Bools = forgotten & (origins["offset"] >= settled) & (origins["mark"]["source"] == 0)
        return too_old

    def _spare_outcomes_of_known_views(self, ids: Array, too_old: Bools) -> None:
        """A click from a wrong clock still counts: while its view is remembered, so is any earlier copy of it."""
        is_outcome = np.array([isinstance(event, Outcome) for event in self.events])
        if (old := np.flatnonzero(too_old & is_outcome)).size:
            too_old[old] = ~(np.isin(ids[old], ids[~too_old & ~is_outcome]) | self.rules.remembers(ids[old].tobytes()))
            self.has_old_outcomes = bool(too_old[old].any())

    def _fates(self, numbers: Mapping[str | None, int]) -> Column:
        origins = np.zeros(len(self._set_aside), ORIGIN)
        if not self._set_aside:
            return Column(origins, np.zeros(0, np.uint8))
        names, origins["partition"], origins["offset"], fates = zip(*self._set_aside, strict=True)
        origins["experiment"] = [numbers.get(name, numbers[None]) for name in names]
        return Column(origins, np.array(fates, np.uint8))

    def _is_of_this_generation(self, origins: Array) -> Bools:
        partitions = [records.partition for _, records in self.parts]
        firsts = np.array([[e.first_offsets.get(p, 0) for p in partitions] for e in self.experiments])
        current: Bools = origins["offset"] >= firsts[origins["experiment"], origins["partition"]]
        return current


def watermark_of(times: Sequence[int], now_ms: int) -> int:
    """The oldest of the times, so that one wrong timestamp cannot move it ahead."""
    oldest = min(times)
    return oldest // 1000 if oldest <= now_ms else 0


def _too_old_detail(horizon_ms: int) -> str:
    return (
        f"It is from before the ids that are remembered (for {format_duration(horizon_ms)} at most), "
        "so it may be a copy of an event that was counted"
    )


def _refusals(value: bytes | None, experiments: Mapping[str, Experiment]) -> list[bytes]:
    """The answer to a request that cannot be used, if it says whose it is."""
    found = envelope_of(value, experiments)
    names = [
        name for name in (found.experiment, found.id) if isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH
    ]
    is_request = found.type == "request" and len(names) == 2
    return [encode(refusal(Request(names[0], names[1]), "invalid_request"))] if is_request else []
