"""Tells which of a log's rows are views that were sent before."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from optimizer.arrays import Bools
from optimizer.counts.facts import MICROS
from optimizer.experiments.experiment import arm_code
from producer.files import LogFile
from producer.files.spool import Spool
from producer.files.times import DAY_MS
from producer.recorded.ledger import VIEW, Ledger, Views
from producer.recorded.pairing import Pairing
from producer.recorded.plan import Target, cannot_tell

BY_ID = ["time", "arm", "id"]
BY_LIKENESS = ["time", "arm", "user"]
# Ids that start this low, and skip at most every other number, are row numbers.
FIRST_ROW_NUMBER = 10
NAMELESS = "its rows have neither times nor ids to be recognised by"


class LogViews:
    def __init__(self, file: LogFile, target: Target, ledger: Ledger) -> None:
        self._file, self._target, self._ledger = file, target, ledger
        self._dated = "time" in file.roles
        # Row numbers name nothing outside their file: the next file's rows would be taken for copies.
        self._numbered = "id" in file.roles and _are_row_numbers(file)
        self._has_ids = "id" in file.roles and not self._numbered
        self.rows = Spool[Views]()
        self._first, self._last = np.inf, -np.inf
        for views in _views_of(file, target):
            self.rows.append(views)
            self._first, self._last = min(self._first, views["time"].min()), max(self._last, views["time"].max())

    def paired(self, resumed: bool) -> Pairing:
        """`resumed` says that this very file was begun before, so any doubt has been settled."""
        pairing, overlap = self._pairing(), self._target.overlap
        may_ask = not (overlap or resumed)
        if resumed:
            pairing.pair(["source", "row"])
        if may_ask and not (self._dated or self._has_ids) and any(v["time"].any() for v in self._ledger.views()):
            raise cannot_tell(self._target, NAMELESS, "add")
        if (overlap == "add" and not resumed) or next(self._earlier(), None) is None:
            return pairing
        by_id = self._has_ids or (self._numbered and self._numbers_hold())
        if may_ask and self._numbered and not (self._dated or by_id):
            self._require_other_rows()
            return pairing
        if by_id:
            pairing.pair(BY_ID, lambda earlier: earlier["id"] != 0)
        doubt = self._pair_by_likeness(pairing, by_id) or self._doubt_of_ids(pairing)
        if doubt and may_ask:
            raise cannot_tell(self._target, doubt, "add")
        return pairing

    @cached_property
    def own_ids(self) -> Bools:
        """The rows whose events can carry their id. A worker would take an id that was used before for a copy."""
        return ~self._reused[0] if self._has_ids else np.zeros(self._file.rows, np.bool_)

    def _pair_by_likeness(self, pairing: Pairing, by_id: bool) -> str | None:
        """Where one side has no ids, equal times, ads and users make the same view. Returns any reason to doubt it."""
        tally = pairing.pair(BY_LIKENESS, (lambda earlier: earlier["id"] == 0) if by_id else None)
        if not tally.pairs:
            return None
        if self._dated and (tally.missing or tally.unclicked):
            return "some rows have the times of earlier rows, but other earlier rows or clicks of that time are missing"
        if self._dated and self._starts_where_earlier_rows_end():
            return "its first rows have the time of the last earlier rows, and no ids to tell them apart"
        if not self._dated and (tally.missing or tally.changed or not pairing.is_paired.all()):
            return NAMELESS
        return None

    def _starts_where_earlier_rows_end(self) -> bool:
        """As when one log was split in the middle of a second. A shared day is taken for a true overlap."""
        shares_more = any((views["time"] > self._first).any() for views in self._earlier())
        if shares_more or self._first % DAY_MS == 0 or self._first == self._last:
            return False
        return any((views["time"] < self._first).any() for views in self._ledger.views())

    def _doubt_of_ids(self, pairing: Pairing) -> str | None:
        if self._has_ids and (self._reused[1] & ~pairing.is_paired).any():
            return "some of its ids were used for other rows, and there are no times to tell the rows apart"
        return None

    def _numbers_hold(self) -> bool:
        """Whether every earlier view is here under the same number, as when a database numbers the rows."""
        tally = self._pairing().pair(BY_ID)
        return not tally.missing and not tally.unclicked

    def _require_other_rows(self) -> None:
        """A numbered log with no times is new only if it contradicts the earlier rows that have the same numbers."""
        pairing = self._pairing()
        contradicts = pairing.pair(BY_ID).unclicked or pairing.pair(["id"], lambda earlier: earlier["id"] != 0).pairs
        # The same rows may have been sorted and numbered again.
        same_rows = self._pairing().pair(BY_LIKENESS)
        if not contradicts or (same_rows.pairs == self._file.rows and not same_rows.changed):
            raise cannot_tell(self._target, "its rows have no times, and their numbers don't settle it", "add")

    def _pairing(self) -> Pairing:
        return Pairing(self.rows, self._file.rows, self._earlier())

    def _earlier(self) -> Iterator[Views]:
        """Only views from the stretch of time that the file covers can be among its rows."""
        for views in self._ledger.views():
            if len(near := views[(views["time"] >= self._first) & (views["time"] <= self._last)]):
                yield near

    @cached_property
    def _reused(self) -> tuple[Bools, Bools]:
        """The rows whose id is in the ledger, and those of them where the row or the earlier view has no time."""
        used, undated = np.zeros((2, self._file.rows), np.bool_)
        if any(one.views for one in self._ledger.imports):
            ids = np.concatenate([views["id"].copy() for views in self.rows])
            order = ids.argsort()
            ids.sort()
            for views in self._ledger.views():
                at = ids.searchsorted(views["id"]).clip(max=len(ids) - 1)
                found = (ids[at] == views["id"]) & views["own_id"]
                used[order[at[found]]] = True
                undated[order[at[found & ((views["time"] == 0) | (not self._dated))]]] = True
        return used, undated


def _are_row_numbers(file: LogFile) -> bool:
    least, most = FIRST_ROW_NUMBER + 1, 2 * file.rows + FIRST_ROW_NUMBER
    for _, texts in file.parts():
        ids = list(filter(None, texts["id"]))
        if not all(map(str.isdecimal, ids)) or max(map(int, ids), default=0) > most:
            return False
        least = min([least, *map(int, ids)])
    return least <= FIRST_ROW_NUMBER


def _views_of(file: LogFile, target: Target) -> Iterator[Views]:
    codes, start = np.array(list(map(arm_code, file.arms))), 0
    for arrays, texts in file.parts():
        views = np.zeros(len(arrays["arm"]), VIEW)
        views["arm"], views["clicks"] = codes[arrays["arm"]], arrays["click"]
        views["source"], views["row"] = int(target.source, 16), np.arange(start, start + len(views))
        views["time"], views["conversions"] = (np.nan_to_num(arrays.get(role, 0)) for role in ("time", "conversions"))
        views["micros"] = np.rint(np.nan_to_num(arrays.get("value", 0)) * MICROS)
        for role in texts.keys() & {"id", "user"}:
            views[role] = _hashes(texts[role], target.experiment.seed)
        start += len(views)
        yield views


def _hashes(texts: list[str], seed: int) -> NDArray[np.uint64]:
    return np.array([xxh3_64_intdigest(text.encode(), seed) if text else 0 for text in texts], np.uint64)
