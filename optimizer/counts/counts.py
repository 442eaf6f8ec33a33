"""One experiment's counts: the same facts, added up in several tables."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self
from zoneinfo import ZoneInfo

import lz4.block
import msgspec
import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Ints
from optimizer.counts.cells import Cells
from optimizer.counts.comparisons import Comparisons
from optimizer.counts.days import Days
from optimizer.counts.facts import Arrays, Facts
from optimizer.counts.groups import Groups
from optimizer.counts.history import History
from optimizer.counts.lots import Lots
from optimizer.counts.pending import Pending
from optimizer.counts.totals import Totals
from optimizer.experiments.experiment import Experiment

# Why an event that was read is in no ad's counts. Each is in exactly one.
UNCOUNTED = ("duplicate", "late", "orphan", "waiting", "rejected", "too_old")
TABLES = ("totals", "days", "history", "cells", "lots", "groups", "comparisons", "pending")
UTC = ZoneInfo("UTC")


class Counts:
    """Arms are columns, in the order of `codes`."""

    def __init__(self) -> None:
        self.codes: Ints = np.zeros(0, np.int64)
        self.totals, self.days, self.history = Totals(), Days(), History(0)
        self.cells, self.lots, self.groups, self.pending = Cells(), Lots(), Groups(), Pending()
        self.comparisons = Comparisons()
        # Events by what became of them: those of UNCOUNTED, and these two:
        #   conflicting  duplicates that brought another value than the first copy
        #   skipped      records of a source that are not ours
        self.events = Counter[str]()

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        """With a column for each of the experiment's arms, and nothing counted."""
        counts = cls()
        counts.arrange(experiment.codes.values())
        return counts

    @property
    def uncounted(self) -> dict[str, int]:
        return {outcome: self.events[outcome] for outcome in UNCOUNTED}

    def add(self, facts: Facts, zone: ZoneInfo = UTC) -> None:
        if len(facts.arm):
            self.days.add(facts, zone)
            self.history.add(facts)
            self.cells.add(facts, self.history.starts)
            for table in (self.totals, self.lots, self.groups, self.comparisons):
                table.add(facts)

    def merge(self, other: Counts) -> Self:
        """Add the counts of another shard, whose arms this may put in a new order."""
        self.columns_of(other.codes)
        other.arrange(self.codes.tolist())
        for name in ("totals", "days", "history", "lots", "groups", "comparisons", "pending"):
            getattr(self, name).merge(getattr(other, name))
        self.cells.merge(other.cells, self.history.starts)
        self.events.update(other.events)
        return self

    def arrange(self, codes: Iterable[int]) -> None:
        """Put these arms first, in this order. The others keep their counts."""
        wanted, present = list(codes), self.codes.tolist()
        if present[: len(wanted)] == wanted:
            return
        place = {code: column for column, code in enumerate(present)}
        self.codes = np.array(list(dict.fromkeys(wanted + present)), np.int64)
        columns = np.array([place.get(code, -1) for code in self.codes.tolist()], np.int64)
        for name in TABLES:
            setattr(self, name, getattr(self, name).select(columns))

    def columns_of(self, codes: NDArray[np.integer[Any]]) -> Ints:
        """An unknown code gets a new column: another worker has seen a newer definition than ours."""
        order = self.codes.argsort()
        if len(order):
            columns: Ints = order.take(self.codes.searchsorted(codes, sorter=order), mode="clip")
            if (self.codes[columns] == codes).all():
                return columns
        elif not len(codes):
            return order
        self.arrange(dict.fromkeys(self.codes.tolist() + np.unique(codes).tolist()))
        return self.columns_of(codes)

    def to_snapshot(self) -> bytes:
        tables = {name: _pack(getattr(self, name).to_arrays()) for name in TABLES}
        snapshot: bytes = lz4.block.compress(msgspec.msgpack.encode([self.codes.tolist(), dict(self.events), tables]))
        return snapshot

    @classmethod
    def from_snapshot(cls, snapshot: bytes) -> Self:
        """An empty snapshot holds nothing."""
        counts = cls()
        if snapshot:
            codes, events, tables = msgspec.msgpack.decode(lz4.block.decompress(snapshot))
            counts.codes, counts.events = np.array(codes, np.int64), Counter(events)
            for name in TABLES:
                setattr(counts, name, getattr(counts, name).from_arrays(unpack_arrays(tables[name])))
        return counts


def _pack(arrays: Arrays) -> dict[str, tuple[str, tuple[int, ...], bytes]]:
    """For arrays of plain numbers."""
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}


def unpack_arrays(packed: dict[str, tuple[str, list[int], bytes]]) -> Arrays:
    return {name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in packed.items()}
