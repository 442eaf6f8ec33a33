"""One experiment's counts, folded from the rows of its journal."""

from collections.abc import Iterable
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Floats, Ints
from optimizer.counts.evidence import Evidence
from optimizer.counts.history import Clicked, History, Shown
from optimizer.counts.rows import GROUP_BITS, GROUPS, MICROS, ROW, Kind
from optimizer.experiments.experiment import Experiment

# A click may be stamped this much before its impression, because two machines stamped them.
CLOCK_SKEW_MS = 60_000
# A decision stops counting as pending after one to two of these.
LAPSE_MS = 30_000
# The bandit is compared with the holdout within periods of this length, or longer ones once they are old.
STRATUM_MS = 600_000

# Rows of `totals`. Value is split into whole units and millionths, so that sums are exact and never overflow.
IMPRESSIONS, CLICKS, VALUE_UNITS, VALUE_MICROS = range(4)
_PER_ARM = ("totals", "squares", "pending")
_STORED = ("codes", "seen", "late", "lapse", "group_squares", *_PER_ARM)

Rows = NDArray[np.void]


def _kinds(*kinds: Kind) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), kinds)


_SHOWS = _kinds(Kind.IMPRESSION, Kind.TOTALS)
_CLICKS = _kinds(Kind.CLICK, Kind.OVERDUE_CLICK, Kind.TOTALS)


def in_window(delay_ms: Any, window_ms: int) -> Any:
    """Whether a click counts, for one delay or an array of them."""
    return (delay_ms >= -CLOCK_SKEW_MS) & (delay_ms <= window_ms)


class Counts:
    """Arms are the last axis, in the order of `codes`."""

    def __init__(self) -> None:
        self.codes: Ints = np.zeros(0, np.int64)
        self.totals: Ints = np.zeros((4, 0), np.int64)
        self.squares: Floats = np.zeros(0)
        self.group_squares: Floats = np.zeros(len(GROUPS))
        # Decisions without an impression yet, from the lapse period before `lapse` and from that one.
        self.pending: Ints = np.zeros((2, 0), np.int64)
        self.lapse = 0
        self.seen: Ints = np.zeros(max(Kind) + 1, np.int64)
        self.late = 0
        self._history = History(0)
        self._group_history = History(len(GROUPS))
        # Bucketing is dear and most policies never ask for it, so it waits until one does.
        self._unbucketed: list[tuple[Rows, Rows]] = []

    def arrange(self, experiment: Experiment) -> None:
        """Put the experiment's arms first, in its order. Arms that it no longer names keep their counts."""
        wanted, present = list(experiment.codes.values()), self.codes.tolist()
        if present[: len(wanted)] != wanted:
            self._select(dict.fromkeys(wanted + present))

    def add(self, journal: bytes, window_ms: int) -> None:
        rows = np.frombuffer(journal, ROW)
        kinds = rows["kind"]
        seen = np.bincount(kinds, minlength=len(self.seen))
        self.seen += seen
        shown, clicked = rows.compress(_SHOWS[kinds]), rows.compress(_CLICKS[kinds])
        if len(shown):
            columns = self._columns(shown)
            np.add.at(self.totals[IMPRESSIONS], columns, shown["count"].astype(np.int64))
        if len(clicked):
            clicked = self._add_clicks(clicked, window_ms)
        if seen[Kind.DECIDED] or self.pending.any():
            self._track_pending(rows)
        if len(shown) or len(clicked):
            self._unbucketed.append((shown, clicked))

    @property
    def history(self) -> History:
        self._bucket()
        return self._history

    @property
    def group_history(self) -> History:
        """Like `history`, with a column for each of GROUPS in place of the arms."""
        self._bucket()
        return self._group_history

    @property
    def uncounted(self) -> dict[str, int]:
        """Impressions and clicks that were read but are in no arm's counts."""
        seen = self.seen.tolist()
        return {
            "duplicate": seen[Kind.DUPLICATE],
            "late": self.late,
            "orphan": seen[Kind.ORPHAN],
            "waiting": seen[Kind.WAITING] - seen[Kind.OVERDUE_CLICK] - seen[Kind.ORPHAN],
            "rejected": seen[Kind.REJECTED],
        }

    def evidence(self, valued: bool, now_ms: int, with_history: bool = False) -> Evidence:
        impressions, clicks, units, micros = self.totals.astype(np.float64)
        return Evidence(
            impressions=impressions,
            clicks=clicks,
            reward=units + micros / MICROS if valued else clicks,
            reward_squares=self.squares.copy() if valued else clicks,
            pending=self.pending[max(now_ms // LAPSE_MS - self.lapse, 0) :].sum(0, dtype=np.float64),
            valued=valued,
            history=self.history if with_history else None,
            now=now_ms,
        )

    def to_snapshot(self) -> bytes:
        arrays = {name: np.asarray(getattr(self, name)) for name in _STORED}
        return msgspec.msgpack.encode(
            [_pack(arrays), _pack(self.history.to_arrays()), _pack(self.group_history.to_arrays())]
        )

    @classmethod
    def from_snapshot(cls, snapshot: bytes) -> Self:
        counts = cls()
        own, history, group_history = map(_unpack, msgspec.msgpack.decode(snapshot))
        for name in _STORED:
            setattr(counts, name, own[name].copy() if own[name].ndim else int(own[name]))
        counts._history = History.from_arrays(history)
        counts._group_history = History.from_arrays(group_history)
        return counts

    def _add_clicks(self, rows: Rows, window_ms: int) -> Rows:
        """Returns the rows that counted."""
        delay = rows["clicked"] - rows["shown"]
        counted = rows.compress((rows["kind"] == Kind.TOTALS) | in_window(delay, window_ms))
        self.late += len(rows) - len(counted)
        columns, clicks = self._columns(counted), _click_counts(counted)
        np.add.at(self.totals[CLICKS], columns, clicks)
        if counted["value"].any():
            for total, part in zip(self.totals[VALUE_UNITS:], np.divmod(counted["value"], MICROS), strict=True):
                np.add.at(total, columns, part)
            squares = (counted["value"] / MICROS) ** 2 / np.maximum(clicks, 1)
            np.add.at(self.squares, columns, squares)
            np.add.at(self.group_squares, _groups(counted), squares)
        return counted

    def _track_pending(self, rows: Rows) -> None:
        places = np.flatnonzero(rows["kind"] == Kind.DECIDED)
        lapses = rows["shown"][places] // LAPSE_MS
        if (ahead := int(lapses.max(initial=0)) - self.lapse) > 0:
            self.pending[0], self.pending[1] = self.pending[1] * (ahead == 1), 0
            self.lapse += ahead
        recent = lapses >= self.lapse - 1
        # Impressions from before the first decision still pending cannot be answers to it.
        since = 0 if self.pending.any() else int(places[recent].min(initial=len(rows)))
        decided, later = rows.take(places[recent]), rows[since:]
        cells = lapses[recent] - self.lapse + 1, self._columns(decided)
        np.add.at(self.pending, cells, decided["count"])
        answered = np.bincount(self._columns(later.compress(later["kind"] == Kind.IMPRESSION)), None, len(self.codes))
        still_pending = np.maximum(self.pending.cumsum(0) - answered, 0)
        self.pending = np.array([still_pending[0], still_pending[1] - still_pending[0]])

    def _bucket(self) -> None:
        if not self._unbucketed:
            return
        shows, clicks = (np.frombuffer(b"".join(part), ROW) for part in zip(*self._unbucketed, strict=True))
        self._unbucketed = []
        delay = np.where(clicks["kind"] == Kind.TOTALS, np.nan, clicks["clicked"] - clicks["shown"])
        shown = Shown(shows["shown"], self._columns(shows), shows["count"].astype(np.float64))
        count = _click_counts(clicks).astype(np.float64)
        clicked = Clicked(clicks["shown"], self._columns(clicks), count, clicks["value"] / MICROS, delay)
        self._history.add(shown, clicked)
        self._group_history.add(
            shown._replace(at=shown.at // STRATUM_MS * STRATUM_MS, arm=_groups(shows)),
            clicked._replace(shown_at=clicked.shown_at // STRATUM_MS * STRATUM_MS, arm=_groups(clicks)),
        )

    def _columns(self, rows: Rows) -> Ints:
        codes = rows["arm"] >> GROUP_BITS
        order = self.codes.argsort()
        if len(order):
            columns: Ints = order.take(self.codes.searchsorted(codes, sorter=order), mode="clip")
            if (self.codes[columns] == codes).all():
                return columns
        elif not len(codes):
            return order
        # Another worker has seen a newer definition than ours.
        self._select(dict.fromkeys(self.codes.tolist() + np.unique(codes).tolist()))
        return self._columns(rows)

    def _select(self, codes: Iterable[int]) -> None:
        place = {code: column for column, code in enumerate(self.codes.tolist())}
        self.codes = np.array(list(codes), np.int64)
        columns = np.array([place.get(code, -1) for code in self.codes.tolist()], np.int64)
        for name in _PER_ARM:
            old = getattr(self, name)
            new = np.zeros((*old.shape[:-1], len(columns)), old.dtype)
            new[..., columns >= 0] = old[..., columns[columns >= 0]]
            setattr(self, name, new)
        self._history = self._history.select(columns)


def _groups(rows: Rows) -> Ints:
    groups: Ints = rows["arm"].astype(np.int64) & (2**GROUP_BITS - 1)
    return groups


def _click_counts(rows: Rows) -> Ints:
    return np.where(rows["kind"] == Kind.TOTALS, rows["clicked"], 1)


def _pack(arrays: dict[str, NDArray[Any]]) -> dict[str, tuple[str, tuple[int, ...], bytes]]:
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}


def _unpack(packed: dict[str, tuple[str, list[int], bytes]]) -> dict[str, NDArray[Any]]:
    return {name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in packed.items()}
