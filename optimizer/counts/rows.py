"""The binary rows in which counts are stored, and the packed events that become them.

An experiment's counts are a snapshot plus a journal of rows. The Redis scripts append rows and
depend on this layout, byte for byte: changing it changes the stored format.
"""

import os
import struct
from enum import IntEnum

import numpy as np
from xxhash import xxh3_64_digest

from optimizer.errors import Unusable
from optimizer.events.messages import Click, Event, Impression, Totals
from optimizer.experiments.experiment import Experiment
from optimizer.limits import MIN_TS

MICROS = 1_000_000
FUTURE_LIMIT_MS = 86_400_000
GROUPS = (None, "bandit", "holdout")
GROUP_BITS = 2


class Kind(IntEnum):
    IMPRESSION = 1
    # A click joined to its impression; OVERDUE_CLICK had been waiting for it.
    CLICK = 2
    OVERDUE_CLICK = 3
    TOTALS = 4
    WAITING = 5
    ORPHAN = 6
    DUPLICATE = 7
    REJECTED = 8
    # Decisions that await their impressions.
    DECIDED = 9
    # Random bytes that end every append, by which a reader recognises its place.
    STAMP = 10


# `arm` is the arm's code and the group. For TOTALS, `count` is the impressions and `clicked` the clicks.
ROW = np.dtype(
    [("arm", "<u4"), ("shown", "<i8"), ("clicked", "<i8"), ("value", "<i8"), ("count", "<i8"), ("kind", "u1")]
)
_ROW_FORMAT = "IqqqqB"
_pack_row = struct.Struct(f"<{_ROW_FORMAT}").pack
# An event is its place in its file, its id's digest, that id's expiry in epoch seconds, and a row.
_pack_event = struct.Struct(f"<I8sI{_ROW_FORMAT}").pack
_EVENT = np.dtype([("seq_digest_expiry", "V16"), ("row", f"V{ROW.itemsize}")])

_GROUP_NUMBER = {group: number for number, group in enumerate(GROUPS)}
# Plain ints, because looking up an enum member costs as much as packing the event.
_IMPRESSION, _CLICK = Kind.IMPRESSION.value, Kind.CLICK.value

REJECTED_ROW = _pack_row(0, 0, 0, 0, 1, Kind.REJECTED)


def decided_row(code: int, count: int, now_ms: int) -> bytes:
    return _pack_row(code << GROUP_BITS, now_ms, 0, 0, count, Kind.DECIDED)


def stamp_row() -> bytes:
    return os.urandom(ROW.itemsize - 1) + bytes([Kind.STAMP])


def rows_of(events: bytes) -> bytes:
    return np.frombuffer(events, _EVENT)["row"].tobytes()


def pack_event(
    event: Event, experiment: Experiment, record_time: int, now_ms: int, expiry: int = 0, needs_value: bool = True
) -> bytes:
    """Raises `Unusable` for an event that the experiment cannot count.

    `needs_value` is False for an event that was once accepted, perhaps before the reward became value.
    """
    ts = record_time if event.ts is None else event.ts
    if not MIN_TS <= ts <= now_ms + FUTURE_LIMIT_MS:
        raise _bad_time(event, ts)
    if (event.source is None) is not (event.seq is None):
        raise Unusable("invalid_field", "`source` and `seq` go together")
    seq = event.seq or 0
    if isinstance(event, Click):
        digest = xxh3_64_digest(event.id.encode(), experiment.seed)
        return _pack_event(seq, digest, expiry, 0, 0, int(ts), _micros(event, experiment, needs_value), 1, _CLICK)
    code = experiment.codes.get(event.arm)
    if code is None:
        raise Unusable("unknown_arm", f"`arm`: {experiment.name!r} has no arm named {event.arm!r}")
    arm = code << GROUP_BITS
    if isinstance(event, Impression):
        digest = xxh3_64_digest(event.id.encode(), experiment.seed)
        return _pack_event(seq, digest, expiry, arm | _GROUP_NUMBER[event.group], int(ts), 0, 0, 1, _IMPRESSION)
    if event.source is None:
        raise Unusable("invalid_field", "Totals need `source` and `seq`, so that they count only once")
    if event.clicks > event.impressions:
        raise Unusable("invalid_field", "`clicks` is more than `impressions`")
    value = _micros(event, experiment, needs_value) if event.clicks else 0
    return _pack_event(seq, b"", 0, arm, int(ts), event.clicks, value, event.impressions, Kind.TOTALS)


def _micros(event: Click | Totals, experiment: Experiment, needs_value: bool) -> int:
    if event.value is not None:
        return round(event.value * MICROS)
    if needs_value and experiment.definition.reward == "value":
        raise Unusable("missing_value", f"`value` is required, because {experiment.name!r} maximises value")
    return 0


def _bad_time(event: Event, ts: float) -> Unusable:
    field = "There is no `ts`, and the record's timestamp" if event.ts is None else "`ts`"
    problem = "is before 1973" if ts < MIN_TS else "is more than a day in the future"
    return Unusable("invalid_time", f"{field} {problem}: send epoch milliseconds")
