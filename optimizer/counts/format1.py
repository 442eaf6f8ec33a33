"""Turns the counts and ids of format 1 into today's."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from optimizer.counts.counts import Counts, unpack_arrays
from optimizer.counts.days import Days
from optimizer.counts.facts import MICROS, Arrays, Facts
from optimizer.counts.groups import Groups
from optimizer.counts.packing import CLICK_KEY, Array
from optimizer.counts.rows import GROUP_BITS, IMPRESSION, LOT_BITS, OUTCOME, UNKNOWN_VALUE, Kind, State, owner_of
from optimizer.counts.totals import Totals
from optimizer.experiments.experiment import Experiment

_ROW = np.dtype(
    [("arm", "<u4"), ("shown", "<i8"), ("clicked", "<i8"), ("value", "<i8"), ("count", "<i8"), ("kind", "u1")]
)
_IMPRESSION, _CLICK, _OVERDUE_CLICK, _TOTALS, _WAITING, _ORPHAN, _DUPLICATE, _REJECTED = range(1, 9)
_KINDS = 11
_EARLIEST_CLICK_MS = -60_000

# An id's entry, whose length gave its state.
_CLICKED_ID = np.dtype([("id", "<u8"), ("expiry", "<u4")])
_SHOWN_ID = np.dtype([("id", "<u8"), ("expiry", "<u4"), ("arm", "<u4"), ("shown_low", "<u4"), ("shown_high", "<u2")])
_WAITING_ID = np.dtype([("id", "<u8"), ("expiry", "<u4"), ("at", "<i8"), ("micros", "<i8"), ("token", "S16")])


def old_digest(view: str, experiment: Experiment) -> bytes:
    return xxh3_64_digest(view.encode(), experiment.seed)


def converted_counts(snapshot: bytes, journal: bytes, experiment: Experiment) -> Counts:
    counts, rows = Counts(), np.frombuffer(journal, _ROW)
    seen = np.bincount(rows["kind"], minlength=_KINDS)
    if snapshot:
        own, history, group_history = map(unpack_arrays, msgspec.msgpack.decode(snapshot))
        counts.arrange(own["codes"].tolist())
        counts.add(_bucket_facts(history, own["squares"]))
        # The buckets hold floats, and know either the ad or the group.
        counts.totals, counts.groups = Totals(np.insert(own["totals"], 2, 0, axis=0), own["squares"].copy()), Groups()
        by_group = _bucket_facts(group_history, own["group_squares"])
        counts.groups.add(by_group._replace(group=by_group.arm, arm=0 * by_group.arm))
        seen, counts.events["late"] = seen + own["seen"], int(own["late"])
    _add_rows(counts, rows, experiment.window_ms)
    duplicate, orphan, rejected, waited, joined = seen[
        [_DUPLICATE, _ORPHAN, _REJECTED, _WAITING, _OVERDUE_CLICK]
    ].tolist()
    counts.events.update(duplicate=duplicate, orphan=orphan, rejected=rejected, waiting=waited - joined - orphan)
    # A merged bucket may span many days, so none of these counts is given to one.
    counts.days = Days()
    return counts


def _bucket_facts(history: Arrays, squares: Any) -> Facts:
    bucket, column = history["impressions"].nonzero()
    value = history["reward"][bucket, column]
    return Facts.of(
        column,
        history["starts"][bucket],
        impressions=history["impressions"][bucket, column],
        clicks=history["clicks"][bucket, column],
        micros=np.rint(value * MICROS).clip(max=2**62),
        squares=squares[column] * value / np.maximum(history["reward"].sum(0)[column], 1 / MICROS),
    )


def _add_rows(counts: Counts, rows: Array, window_ms: int) -> None:
    is_click, delay = np.isin(rows["kind"], (_CLICK, _OVERDUE_CLICK)), rows["clicked"] - rows["shown"]
    in_window = is_click & (delay >= _EARLIEST_CLICK_MS) & (delay <= window_ms)
    counts.events["late"] += int(np.count_nonzero(is_click & ~in_window))
    rows = rows[in_window | np.isin(rows["kind"], (_IMPRESSION, _TOTALS))]
    is_click = np.isin(rows["kind"], (_CLICK, _OVERDUE_CLICK))
    clicks = np.where(is_click, 1, rows["clicked"])
    facts = Facts.of(
        counts.columns_of(rows["arm"] >> GROUP_BITS),
        rows["shown"],
        group=rows["arm"] % 2**GROUP_BITS,
        impressions=rows["count"] * ~is_click,
        clicks=clicks,
        micros=rows["value"],
        squares=(rows["value"] / MICROS) ** 2 / np.maximum(clicks, 1),
        delay=np.where(is_click, np.maximum(rows["clicked"] - rows["shown"], 0), np.nan),
    )
    counts.add(facts)


def converted_ids(entries: Sequence[tuple[bytes, bytes]]) -> tuple[Array, Array, Array]:
    """The views, the clicks that were counted, and the clicks that wait. Only the last know their experiment."""
    whole = [digest + entry for digest, entry in entries]
    shown, clicked, waiting = (
        np.frombuffer(b"".join(entry for entry in whole if len(entry) == layout.itemsize), layout)
        for layout in (_SHOWN_ID, _CLICKED_ID, _WAITING_ID)
    )
    views = _entries(IMPRESSION, State.VIEW, shown)
    times = shown["shown_high"].astype(np.uint64) << 32 | shown["shown_low"]
    views["view"]["arm"], views["view"]["shown"] = shown["arm"], times << LOT_BITS | shown["id"] >> 64 - LOT_BITS
    counted, waits = _clicks(clicked), _clicks(waiting)
    counted["amounts"]["micros"] = UNKNOWN_VALUE
    waits["amounts"]["at"], waits["amounts"]["micros"] = waiting["at"], waiting["micros"]
    waits["header"]["owner"] = [owner_of(token.decode()) for token in waiting["token"].tolist()]
    # A clicked id no longer has its ad or time, so a conversion on it comes out as late.
    return np.concatenate((views, _entries(IMPRESSION, State.VIEW, clicked))), counted, waits


def _entries(layout: np.dtype[np.void], state: State, old: Array) -> Array:
    entries = np.zeros(len(old), layout)
    entries["id"], entries["header"]["state"], entries["header"]["expiry"] = old["id"], state, old["expiry"]
    return entries


def _clicks(old: Array) -> Array:
    clicks = _entries(OUTCOME, State.WAITING, old)
    clicks["key"], clicks["amounts"]["id"] = CLICK_KEY, old["id"]
    clicks["amounts"]["kind"], clicks["amounts"]["clicks"] = Kind.CLICK, 1
    return clicks
