"""Turns admitted events into the binary form in which they are joined and counted, a whole batch at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from optimizer.arrays import Bools, Ints
from optimizer.counts.facts import GROUPS, MICROS
from optimizer.counts.rows import GROUP_BITS, IMPRESSION, LOT_BITS, MARK, OUTCOME, ROW, Kind, State, owner_of
from optimizer.events.contexts import Codes
from optimizer.events.messages import Click, Conversion, Event, Impression, Outcome, Totals
from optimizer.events.visitors import LOTS, lot_of, read_audience_field, signature
from optimizer.experiments.experiment import Experiment, arm_code

Array = NDArray[np.void]

# Where an event came from. The first three are places in lists that the batch keeps, and `id` is its id's digest.
ORIGIN = np.dtype(
    [("event", "<i8"), ("experiment", "<i8"), ("partition", "<i8"), ("offset", "<i8"), ("id", "<u8"), ("mark", MARK)]
)
CLICK_KEY = 1
# Ids expire in steps of about this part of their horizon, so that Redis can keep a count for each step.
EXPIRY_STEPS = 32

_arm_code = lru_cache(2**16)(arm_code)
_GROUP_NUMBERS = {group: number for number, group in enumerate(GROUPS)}


class Column(NamedTuple):
    """Events of one type, and the ORIGIN of each."""

    origins: Array
    events: Array

    def take(self, rows: Ints) -> Column:
        return Column(self.origins.take(rows), self.events.take(rows))

    def only(self, wanted: Callable[[Array], Bools]) -> Column:
        if not len(self.origins) or (chosen := wanted(self.origins)).all():
            return self
        return self.take(chosen.nonzero()[0])


class Packed(NamedTuple):
    impressions: Column  # of IMPRESSION
    outcomes: Column  # of OUTCOME
    totals: Column  # of ROW
    fates: Column  # a Fate for each record that was set aside

    def only(self, wanted: Callable[[Array], Bools]) -> Packed:
        """`wanted` takes origins."""
        return Packed._make(column.only(wanted) for column in self)


def expiry_step(horizon_ms: Any) -> Any:
    """In seconds. Powers of two, so that experiments with similar horizons share their steps."""
    return 2 ** np.log2(np.maximum(horizon_ms / 1000 / EXPIRY_STEPS, 1)).astype(np.int64)


def expiry_after(start_ms: Any, horizon_ms: Any) -> Any:
    step = expiry_step(horizon_ms)
    return ((start_ms + horizon_ms) // 1000 // step + 1) * step


def shard_of(origins: Array, shards: int) -> Ints:
    numbers: Ints = (origins["id"] >> 48).astype(np.int64) % shards
    return numbers


def digests(texts: Iterable[str], count: int) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, count)


class Packer:
    """`contexts` has a row for each of the batch's events."""

    def __init__(self, experiments: Sequence[Experiment], contexts: Codes) -> None:
        self._experiments, self._contexts = experiments, contexts
        self._owners = np.array([owner_of(experiment.token) for experiment in experiments], np.uint32)

    def pack(self, events: list[Event], origins: Array, times: Ints, expiries: Ints, fates: Column) -> Packed:
        kinds = np.frombuffer(bytes([_TYPE_NUMBERS[type(event)] for event in events]), np.uint8)
        columns = []
        packers: tuple[Callable[..., Array], ...] = self._impressions, self._outcomes, self._totals
        for number, (pack, layout) in enumerate(zip(packers, (IMPRESSION, OUTCOME, ROW), strict=True)):
            chosen = (kinds == number).nonzero()[0]
            some, where = [events[place] for place in chosen.tolist()], origins.take(chosen)
            columns.append(
                Column(where, pack(some, where, times[chosen], expiries[chosen]) if some else np.zeros(0, layout))
            )
        return Packed._make([*columns, fates])

    def _impressions(self, events: list[Impression], origins: Array, times: Ints, expiries: Ints) -> Array:
        packed = self._entries(IMPRESSION, State.VIEW, origins, expiries)
        view, cell = packed["view"], packed["view"]["cell"]
        groups = np.frombuffer(bytes([_GROUP_NUMBERS[event.group] for event in events]), np.uint8)
        # With no user, each view is a user of its own.
        lots = (packed["id"] >> 40) % LOTS
        for place, user in _given(events, "user"):
            lots[place] = lot_of(self._experiments[origins["experiment"][place]], user)
        for place, eligible in _given(events, "eligible"):
            cell["audience"][place] = signature(self._experiments[origins["experiment"][place]], eligible)
        if decided := _given(events, "audience"):
            places, fields = map(list, zip(*decided, strict=True))
            signatures, their_lots = zip(*map(read_audience_field, fields), strict=True)
            cell["audience"][places] = np.array(signatures, np.uint64)
            known = np.array(their_lots, np.float64)
            merged = np.where(np.isnan(known), lots[places], known)
            lots[places] = merged
        for field, name in (("slot", "slot"), ("repeat", "sticky")):
            if any(values := list(map(attrgetter(name), events))):
                cell[field] = [value or 0 for value in values]
        self._view(view, events, origins, times)
        view["arm"] |= groups
        view["shown"] |= lots
        return packed

    def _outcomes(self, events: list[Outcome], origins: Array, times: Ints, expiries: Ints) -> Array:
        packed = self._entries(OUTCOME, State.WAITING, origins, expiries)
        amounts, clicks = packed["amounts"], np.array([type(event) is Click for event in events])
        amounts["id"], amounts["at"], amounts["micros"] = packed["id"], times, _micros(events)
        amounts["kind"], amounts["clicks"] = np.where(clicks, Kind.CLICK, Kind.CONVERSION), clicks
        amounts["conversions"] = ~clicks & (amounts["micros"] >= 0)
        packed["key"] = CLICK_KEY
        orders = [_order(event) for event in events if type(event) is Conversion]
        packed["key"][~clicks] = digests(orders, len(orders))
        return packed

    def _totals(self, events: list[Totals], origins: Array, times: Ints, _: Ints) -> Array:
        rows = np.zeros(len(events), ROW)
        rows["amounts"]["kind"], rows["amounts"]["micros"] = Kind.TOTALS, _micros(events)
        for name in ("impressions", "clicks", "conversions"):
            rows["amounts"][name] = list(map(attrgetter(name), events))
        self._view(rows["view"], events, origins, times)
        return rows

    def _entries(self, layout: np.dtype[np.void], state: State, origins: Array, expiries: Ints) -> Array:
        packed = np.zeros(len(origins), layout)
        packed["id"] = origins["id"]
        header = packed["header"]
        header["state"], header["expiry"], header["owner"] = state, expiries, self._owners[origins["experiment"]]
        return packed

    def _view(self, view: Array, events: Sequence[Impression | Totals], origins: Array, times: Ints) -> None:
        view["arm"] = np.fromiter(map(_arm_code, [event.arm for event in events]), np.uint32, len(events)) << GROUP_BITS
        view["shown"] = times << LOT_BITS
        contexts = self._contexts.take(origins["event"], 0)
        view["cell"]["context"] = contexts


_TYPE_NUMBERS: dict[type, int] = {Impression: 0, Click: 1, Conversion: 1, Totals: 2}


def _given(events: Sequence[Event], field: str) -> list[tuple[int, Any]]:
    """The places and values of a field that most events leave out."""
    values = list(map(attrgetter(field), events))
    return list(compress(enumerate(values), values)) if any(values) else []


def source_digest(source: str) -> int:
    return xxh3_128_intdigest(source.encode()) >> 64


def identify(events: Sequence[Event], origins: Array) -> None:
    """Fills in each event's digest, and its mark if it is from a file."""
    origins["id"] = digests([event.id for event in events], len(events))
    if given := _given(events, "source"):
        places, sources = map(list, zip(*given, strict=True))
        digest_of = {source: source_digest(source) for source in set(sources)}
        origins["mark"]["source"][places] = np.fromiter(map(digest_of.__getitem__, sources), np.uint64, len(places))
        origins["mark"]["seq"][places] = [events[place].seq for place in places]


def _micros(events: Sequence[Outcome | Totals]) -> Ints:
    return np.rint(np.array([event.value or 0 for event in events], np.float64) * MICROS).astype(np.int64)


def _order(conversion: Conversion) -> str:
    """A refund may name the order that it refunds, and an order may be refunded in parts."""
    refunded = min(conversion.value or 0, 0)
    return f"{float(refunded)} {conversion.order or ''}"
