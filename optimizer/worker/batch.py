"""Sorts polled records into events to learn, requests to answer and records to set aside."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from optimizer.arrays import Bools, Ints
from optimizer.counts.packing import ORIGIN, Array, Column, Packer, expiry_after, identify
from optimizer.counts.rows import Fate
from optimizer.encoding import encode
from optimizer.errors import Unavailable, Unusable
from optimizer.events.admit import admit
from optimizer.events.codecs import decode_all, decode_each, envelope_of
from optimizer.events.contexts import ContextCoder
from optimizer.events.messages import Event, Message, Outcome, Rejection, Request
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.limits import MAX_FEATURES, MAX_NAME_LENGTH, MAX_RECORD_BYTES
from optimizer.serving.requests import refusal
from optimizer.stream.ports import Partition, Records
from optimizer.stream.progress import in_log
from optimizer.worker.asked import Asked, by_experiment
from optimizer.worker.cursor import Cursor
from optimizer.worker.too_old import lifetimes_of, may_be_forgotten, too_old, with_known_views

Codec = Callable[[bytes | None, Mapping[str, Experiment]], Message | None]

# Few enough to stay in the processor's cache from one step to the next.
RECORDS_AT_ONCE = 1024

_NO_NUMBERS = np.zeros(0, np.int64)
_NO_CONTEXTS = np.zeros((0, MAX_FEATURES), np.uint32)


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
    # Whether the events still have their contexts once the batch has the codes for them.
    keeps_contexts: bool = False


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
        self.rejections: list[Rejection] = []
        self.events: list[Event] = []
        # Whether newer definitions could change how a record was sorted.
        self.has_doubts = False
        self.has_old_outcomes = False
        # The experiment's name, the part, the offset and the fate of each record that is set aside.
        self._set_aside: list[tuple[str | None, int, int, int]] = []
        self._coder, self._contexts = ContextCoder(), [_NO_CONTEXTS]
        self.names = self._coder.names
        places = [self._read(number) for number in range(len(self.parts))]
        self.request_times = self._times_at([asking for _, asking in places])
        self.has_doubts |= not self.asked.keys() <= rules.experiments.keys()
        self._pack([admitted for admitted, _ in places])

    @property
    def ends(self) -> dict[Partition, int]:
        return {cursor.partition: records.offsets[-1] + 1 for cursor, records in self.parts}

    def _read(self, part: int) -> tuple[Ints, Ints]:
        """Returns the places in the records of the events that it admitted, and of the requests to answer."""
        cursor, records = self.parts[part]
        offsets, outbox = records.offsets, self.decisions.setdefault(cursor.partition, [])
        learn_from = bisect_left(offsets, min(cursor.learned)) if cursor.learned else len(offsets)
        answer_from = len(offsets) if cursor.answered is None else bisect_left(offsets, cursor.answered)
        requests: list[Request] = []
        admitted, asking = [], []
        for first in range(min(learn_from, answer_from), len(offsets), RECORDS_AT_ONCE):
            messages = self._decode(cursor.partition.source, records.values[first : first + RECORDS_AT_ONCE])
            is_request = np.frombuffer(bytes([type(message) is Request for message in messages]), np.bool_)
            places = np.arange(first, first + len(messages))
            asking.append(places[is_request & (places >= answer_from)])
            requests += map(messages.__getitem__, (asking[-1] - first).tolist())
            others = places[~is_request]
            for place in others[others >= answer_from].tolist():
                if type(messages[place - first]) is Unusable:
                    outbox += _refusals(records.values[place], self.rules.experiments)
            others = others[others >= learn_from]
            admitted.append(self._admit(part, others, map(messages.__getitem__, (others - first).tolist())))
        for name, own in by_experiment(requests).items():
            self.asked[name].add(own, outbox)
        return _joined(admitted), _joined(asking)

    def _admit(self, part: int, places: Ints, messages: Iterable[Any]) -> Ints:
        """Returns the places of those that it admitted."""
        cursor, records = self.parts[part]
        experiments, now_ms, rejected = self.rules.experiments, self.now_ms, cursor.rejected_before
        events, admitted = [], []
        for place, time, message in zip(places.tolist(), records.times[places].tolist(), messages, strict=True):
            if type(message) is Unusable:
                self._reject(part, place, message, None)
            elif message is None or (rejected and records.offsets[place] in rejected):
                self._set_aside_again(part, records.offsets[place])
            else:
                try:
                    admit(message, experiments, time, now_ms)
                except Unusable as problem:
                    self._reject(part, place, problem, message)
                else:
                    events.append(message)
                    admitted.append(place)
        # Contexts would be most of a batch's memory. A source's stay, because its rejections are made from its events.
        keep = self.rules.keeps_contexts or bool(cursor.partition.source)
        self._contexts.append(self._coder.of_events(events, experiments, drop=not keep))
        self.events += events
        return np.array(admitted, np.int64)

    def _decode(self, source: str, values: Sequence[bytes | None]) -> list[Any]:
        if not source:
            return decode_all(values, self.rules.experiments)
        try:
            return decode_each(self.rules.codecs[source], values, self.rules.experiments)
        except Unavailable as error:
            raise SourceAway(source, error) from None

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
        origin = partition.topic, partition.topic_id, partition.number, offset, int(records.times[place])
        record = len(value or b""), kept and kept[:MAX_RECORD_BYTES]
        self.rejections.append(Rejection(problem.reason, problem.detail, owner, *origin, *record, partition.source))
        self._set_aside.append((owner, part, offset, Fate.TOO_OLD if problem.reason == "too_old" else Fate.REJECTED))
        return None

    def _pack(self, places: Sequence[Ints]) -> None:
        events, origins = self.events, np.zeros(len(self.events), ORIGIN)
        origins["event"] = np.arange(len(events))
        origins["partition"] = np.arange(len(places)).repeat(list(map(len, places)))
        origins["offset"] = _joined(_taken(r.offsets, some) for (_, r), some in zip(self.parts, places, strict=True))
        identify(events, origins)
        if self.rules.find_old_digests:
            self.rules.find_old_digests(events, origins)
        names = [event.experiment for event in events]
        distinct = set(names)
        named = distinct.union(name for name, *_ in self._set_aside)
        # Last, so that a click that names no experiment comes after the impressions of its batch.
        self.experiments = [*filter(None, map(self.rules.experiments.get, filter(None, named))), UNCLAIMED]
        numbers = {experiment.name or None: number for number, experiment in enumerate(self.experiments)}
        origins["experiment"] = list(map(numbers.__getitem__, names if len(distinct) > 1 else distinct))

        times = np.fromiter([event.ts for event in events], np.int64, len(events))
        claimants = self.rules.experiments.values() if None in distinct else ()
        lifetimes = lifetimes_of(self.experiments, claimants, self.rules.remembers_from).take(origins["experiment"], 1)
        created, horizons, _ = lifetimes
        own_times = np.maximum(times, created)
        expiries = expiry_after(np.maximum(own_times, np.minimum(self._times_at(places), self.now_ms)), horizons)
        if (old := self._too_old(origins, own_times, lifetimes)).any():
            flat = _joined(places).tolist()
            for number in np.flatnonzero(old).tolist():
                part = int(origins["partition"][number])
                self._reject(part, flat[number], too_old(int(horizons[number])), events[number])
            events = list(compress(events, (~old).tolist()))
            origins, times, expiries = origins[~old], times[~old], expiries[~old]

        packer = Packer(self.experiments, np.concatenate(self._contexts))
        self.packed = packer.pack(events, origins, times, expiries, self._fates(numbers))
        if any(experiment.first_offsets for experiment in self.experiments):
            self.packed = self.packed.only(self._is_of_this_generation)

    def _times_at(self, places: Sequence[Ints]) -> Ints:
        return _joined(records.times[some] for (_, records), some in zip(self.parts, places, strict=True))

    def _too_old(self, origins: Array, times: Ints, lifetimes: Ints) -> Bools:
        old = may_be_forgotten(origins, times, lifetimes, self.parts, self.now_ms)
        if old.any():
            is_outcome = np.array([isinstance(event, Outcome) for event in self.events])
            old &= ~with_known_views(origins["id"], old, is_outcome, self.rules.remembers)
            self.has_old_outcomes = bool((old & is_outcome).any())
        return old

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


def _taken(offsets: Sequence[int], places: Ints) -> Ints:
    return places + offsets.start if isinstance(offsets, range) else np.array(offsets, np.int64)[places]


def _joined(parts: Iterable[Ints]) -> Ints:
    return np.concatenate([_NO_NUMBERS, *parts])


def _refusals(value: bytes | None, experiments: Mapping[str, Experiment]) -> list[bytes]:
    """The answer to a request that cannot be used, if it says whose it is."""
    found = envelope_of(value, experiments)
    names = [
        name for name in (found.experiment, found.id) if isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH
    ]
    is_request = found.type == "request" and len(names) == 2
    return [encode(refusal(Request(names[0], names[1]), "invalid_request"))] if is_request else []
