"""The values seen at one place of a cell's context, and each ad's counts for them over time."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools, Ints
from optimizer.counts.facts import Arrays
from optimizer.counts.sparse import Sums, Timeline
from optimizer.events.contexts import ValueNames

# A feature's further values are counted as one, so that a user id declared as a feature does no harm.
MOST_VALUES = 500
MOST_ROWS = 2**14
VALUE = 1  # the timeline's key between the period and the arm

Codes = NDArray[np.uint32]


class Value(NamedTuple):
    feature: str  # a place that was given to another feature holds values of both
    text: str | None  # None stands for all values past the limit
    code: int = 0
    lumped: bool = False  # the joint table does not tell it from the other lumped values


MISSING = Value("", "")


@dataclass(frozen=True)
class Feature:
    """Value 0 is the missing value. It has no rows: its counts are what the others leave of the totals."""

    values: tuple[Value, ...] = (MISSING,)
    timeline: Timeline = field(default_factory=lambda: Timeline.empty(3))

    @property
    def name(self) -> str:
        return self.values[-1].feature

    @cached_property
    def pooled(self) -> dict[str, int]:
        """For each feature that is past the limit, the index that its further values share."""
        return {value.feature: index for index, value in enumerate(self.values) if value.text is None}

    @cached_property
    def index_of(self) -> dict[int, int]:
        return {value.code: index for index, value in enumerate(self.values) if value.text is not None}

    @cached_property
    def groups(self) -> Ints:
        """Each value's key in the joint table: 0 where it is lumped, and otherwise its index plus one."""
        return np.array([0 if value.lumped else index + 1 for index, value in enumerate(self.values)])

    def add(self, codes: Codes, names: ValueNames, at: Ints, rows: Sums, buckets: Ints) -> tuple[Feature, Ints]:
        """Also returns the index of each row's value. The only key of `rows` is the arm."""
        distinct = np.unique(codes)
        which = distinct.searchsorted(codes)
        # Where only some new values fit, the most frequent ones do.
        by_frequency = distinct[np.argsort(-np.bincount(which, rows.amounts[0]), kind="stable")].tolist()
        known, lumped = self.index_of, not self.groups.all()
        grown = self._admit(
            [Value(*names[code], code, lumped) for code in by_frequency if code in names and code not in known]
        )
        known, further = grown.index_of, max(grown.pooled.values(), default=0)
        index = np.array([known.get(code, further) for code in distinct.tolist()])[which]
        named = Sums(np.vstack((index, rows.keys)), rows.amounts)
        timeline = self.timeline.plus(at, named, buckets, MOST_ROWS)
        timeline = timeline._replace(sums=timeline.sums.only(timeline.sums.keys[VALUE] > 0))
        return replace(grown, timeline=timeline), index

    def merged(self, other: Feature, buckets: Ints) -> tuple[Feature, Ints, Ints]:
        """Also returns, for each side, the new key of each of its groups in the joint table.

        A value that one side has pooled is pooled in both, so that every count that is shown is exact.
        """
        sides, found = (self, other), dict[tuple[str, str | None], Value]()
        for value in (*self.values, *other.values):
            if any(value.code not in side.index_of and value.feature in side.pooled for side in sides):
                value = Value(value.feature, None, lumped=value.lumped)
            lumped = value.lumped or found.get(value[:2], value).lumped
            found[value[:2]] = value._replace(lumped=lumped)
        both = Feature(())._admit(sorted(found.values(), key=lambda value: value.text is None))
        ours, theirs = (both._indices_of(side.values) for side in sides)
        timeline = self.timeline.renamed(VALUE, ours).merged(other.timeline.renamed(VALUE, theirs), buckets, MOST_ROWS)
        return replace(both, timeline=timeline), np.append(0, both.groups[ours]), np.append(0, both.groups[theirs])

    def lumping(self, indices: Bools) -> Feature:
        marks = zip(self.values, indices.tolist(), strict=True)
        return replace(self, values=tuple(value._replace(lumped=True) if mark else value for value, mark in marks))

    def to_arrays(self, prefix: str) -> Arrays:
        values = np.frombuffer(msgspec.msgpack.encode(self.values), np.uint8)
        return {f"{prefix}.values": values, **self.timeline.to_arrays(prefix)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> Feature:
        values = msgspec.msgpack.decode(arrays[f"{prefix}.values"].tobytes(), type=tuple[Value, ...])
        return cls(values, Timeline.from_arrays(arrays, prefix))

    def _admit(self, new: list[Value]) -> Feature:
        values, full = list(self.values), set(self.pooled)
        sizes = Counter(value.feature for value in values)
        for value in new:
            if value.feature not in full:
                sizes[value.feature] += 1
                if sizes[value.feature] > MOST_VALUES or value.text is None:
                    value = Value(value.feature, None, lumped=value.lumped)
                    full.add(value.feature)
                values.append(value)
        return replace(self, values=tuple(values))

    def _indices_of(self, values: tuple[Value, ...]) -> Ints:
        index = {value[:2]: index for index, value in enumerate(self.values)}
        return np.array([index.get(value[:2], self.pooled.get(value.feature)) for value in values])
