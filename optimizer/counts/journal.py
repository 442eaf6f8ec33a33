"""An experiment's journal: writing a worker's frames, and folding all frames into the counts."""

import os
import struct
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple
from zoneinfo import ZoneInfo

import lz4.block
import msgspec
import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools, Ints
from optimizer.counts.counts import Counts
from optimizer.counts.facts import MICROS, NO_LOT, Facts
from optimizer.counts.rows import GROUP_BITS, LOT_BITS, ROW, VIEW, Fate, Frame, Kind
from optimizer.events.contexts import ValueNames
from optimizer.experiments.experiment import Experiment

Rows = NDArray[np.void]

# Impressions are summed within steps of time this long.
TIME_STEP_MS = 250
STAMP_BYTES = 16

_HEAD = struct.Struct("<BI")
_decode_sums = msgspec.msgpack.Decoder(tuple[bytes, ValueNames, dict[int, int]]).decode
_WORDS = VIEW.itemsize // 8 + 1
_MIXERS = np.random.default_rng(0).integers(2**63, size=_WORDS, dtype=np.uint64) * 2 + 1


class Journal(NamedTuple):
    rows: Rows
    names: ValueNames
    fates: Counter[int]


def sums_frame(rows: bytes, names: ValueNames | None = None, fates: Mapping[int, int] | None = None) -> bytes:
    packed: bytes = lz4.block.compress(msgspec.msgpack.encode((rows, names or {}, fates or {})))
    return _HEAD.pack(Frame.SUMS, len(packed)) + packed


def stamp_frame() -> bytes:
    return _HEAD.pack(Frame.STAMP, STAMP_BYTES - _HEAD.size) + os.urandom(STAMP_BYTES - _HEAD.size)


def decided_frame(code: int, count: int, now_ms: int) -> bytes:
    """Tells other processes how many decisions for this arm await their impressions."""
    row = np.zeros((), ROW)
    row["amounts"]["kind"], row["amounts"]["impressions"] = Kind.DECIDED, count
    row["view"]["arm"], row["view"]["shown"] = code << GROUP_BITS, now_ms << LOT_BITS
    return _HEAD.pack(Frame.ROWS, ROW.itemsize) + row.tobytes()


def read_journal(frames: bytes) -> Journal:
    rows, names, fates, at = [], ValueNames(), Counter[int](), 0
    while at < len(frames):
        kind, length = _HEAD.unpack_from(frames, at)
        at += _HEAD.size + length
        body = frames[at - length : at]
        if kind == Frame.SUMS:
            sums = _decode_sums(lz4.block.decompress(body))
            rows.append(sums[0])
            names |= sums[1]
            fates.update(sums[2])
        elif kind == Frame.ROWS:
            rows.append(body)
        elif kind == Frame.FATES:
            fates.update(body)
    return Journal(np.frombuffer(b"".join(rows), ROW), names, fates)


def sum_views(views: Rows, counts: Ints | int, parts: Ints | int = 0) -> tuple[Rows, Ints]:
    """A row of impressions for each distinct view in each of the numbered `parts`, and each row's part, in order."""
    padded = np.zeros(len(views), [("view", VIEW), ("part", "<u2")])
    padded["view"], padded["part"] = views, parts
    shown = padded["view"]["shown"]
    shown -= (shown >> LOT_BITS) % TIME_STEP_MS << LOT_BITS
    words = padded.view(np.uint64).reshape(len(views), _WORDS)
    # Sorting by a hash brings equal views together far faster than sorting by their bytes.
    order = (words @ _MIXERS >> 16 | padded["part"].astype(np.uint64) << 48).argsort()
    words = words.take(order, 0)
    firsts = np.flatnonzero(np.append(len(views) > 0, (words[1:] != words[:-1]).any(1)))
    distinct = padded.take(order[firsts])
    rows = np.zeros(len(firsts), ROW)
    rows["amounts"]["kind"], rows["view"] = Kind.IMPRESSIONS, distinct["view"]
    rows["amounts"]["impressions"] = np.add.reduceat(np.broadcast_to(counts, len(views))[order], firsts)
    return rows, distinct["part"].astype(np.int64)


def is_late(rows: Rows, experiment: Experiment) -> Bools:
    """A click dated before its impression is not late: it names the view, so one of the two clocks is wrong."""
    kinds, delay = rows["amounts"]["kind"], rows["amounts"]["at"] - shown_at(rows)
    late: Bools = delay > np.where(kinds == Kind.CLICK, experiment.window_ms, experiment.conversion_window_ms)
    return late


def shown_at(rows: Rows) -> Ints:
    times: Ints = (rows["view"]["shown"] >> LOT_BITS).astype(np.int64)
    return times


def fold(counts: Counts, frames: bytes, experiment: Experiment) -> None:
    rows, names, fates = read_journal(frames)
    kinds, late = rows["amounts"]["kind"], is_late(rows, experiment)
    copies, decided = int(np.count_nonzero(kinds == Kind.COPY)), kinds == Kind.DECIDED
    counts.events.update(
        duplicate=copies + fates[Fate.DUPLICATE] + fates[Fate.CONFLICTING],
        conflicting=fates[Fate.CONFLICTING],
        late=int(np.count_nonzero(late)),
        waiting=fates[Fate.WAITING] - fates[Fate.RELEASED] - fates[Fate.ORPHAN],
        orphan=fates[Fate.ORPHAN],
        rejected=fates[Fate.REJECTED],
        too_old=fates[Fate.TOO_OLD],
        skipped=fates[Fate.SKIPPED],
    )
    if counts.pending or decided.any():
        _track_pending(counts, rows, decided)
    counted = rows.compress(~(late | decided))
    counts.cells.name_values(names)
    counts.add(
        _facts(counts, _without_copies(counted) if copies else counted), ZoneInfo(experiment.definition.timezone)
    )


def _is_shown(rows: Rows) -> Bools:
    """Impressions, and the copies that take some of them back."""
    kinds = rows["amounts"]["kind"]
    shown: Bools = (kinds == Kind.IMPRESSIONS) | (kinds == Kind.COPY)
    return shown


def _without_copies(rows: Rows) -> Rows:
    """Cancels each copy against the sum that holds it, so that no table sees an impression that never was."""
    single = _is_shown(rows)
    summed, _ = sum_views(rows["view"][single], rows["amounts"]["impressions"][single])
    return np.concatenate((summed.compress(summed["amounts"]["impressions"] != 0), rows.compress(~single)))


def _facts(counts: Counts, rows: Rows) -> Facts:
    amounts, view, times = rows["amounts"], rows["view"], shown_at(rows)
    totals, outcomes = amounts["kind"] == Kind.TOTALS, amounts["clicks"] + amounts["conversions"]
    lots = view["shown"].astype(np.int64) % 2**LOT_BITS
    delays = np.maximum(amounts["at"] - times, 0)
    return Facts(
        arm=counts.columns_of(view["arm"] >> GROUP_BITS),
        group=view["arm"].astype(np.int64) % 2**GROUP_BITS,
        lot=np.where(totals, NO_LOT, lots),
        shown_at=times - times % TIME_STEP_MS,
        cell=view["cell"].copy(),
        impressions=amounts["impressions"].copy(),
        clicks=amounts["clicks"].copy(),
        conversions=amounts["conversions"].copy(),
        micros=amounts["micros"].copy(),
        squares=(amounts["micros"] / MICROS) ** 2 / np.maximum(abs(outcomes), 1),
        delay=np.where(amounts["at"] > 0, delays, np.nan),
    )


def _track_pending(counts: Counts, rows: Rows, decided: Bools) -> None:
    arms, amounts = counts.columns_of(rows["view"]["arm"] >> GROUP_BITS), rows["amounts"]
    answers = _is_shown(rows)
    if not counts.pending:
        # Impressions from before the first decision cannot be answers to it.
        answers[: decided.argmax()] = False
    counts.pending.decided(arms[decided], shown_at(rows)[decided], amounts["impressions"][decided])
    counts.pending.shown(arms[answers], amounts["impressions"][answers])
