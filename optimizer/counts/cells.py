"""Each ad's counts for each kind of visitor: by audience, slot and features.

Three sparse tables hold them, each of bounded size:

- the strata, by period, audience, slot and repeat. Within one, ads met the same visitors. Exact.
- for each feature, its values by period. Exact.
- the joint table of audience, slot, repeat and all features, without time. Rare values are lumped as it fills.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Floats, Ints
from optimizer.counts.facts import Arrays, Facts
from optimizer.counts.features import VALUE, Feature
from optimizer.counts.sparse import ARM, PERIOD, Measures, Sums, Timeline, amounts_of, concatenated
from optimizer.events.contexts import ValueNames
from optimizer.limits import MAX_FEATURES, MAX_SLOTS

MOST_STRATA_ROWS, MOST_JOINT_ROWS = 2**16, 2**14
# Past the limit, the audiences with the least recent traffic are counted together, and no longer compare ads.
MOST_AUDIENCES, AUDIENCES_KEPT = 256, 192
POOLED_AUDIENCE = 2**64 - 1
# Small batches wait until there are this many rows or batches, or until someone reads.
ROWS_TO_FOLD, BATCHES_TO_FOLD = 4096, 256

# The keys of the joint table. The strata have the period and then the first three, and both end with the arm.
AUDIENCE, SLOT, REPEAT, FIRST_FEATURE = range(4)


class Breakdown[Label](NamedTuple):
    """Tables of (labels, arms), with the labels that have counts."""

    labels: list[Label]
    impressions: Ints
    clicks: Ints
    conversions: Ints
    value: Floats
    squares: Floats


class Cells:
    """The tables are replaced and never changed in place. Read them only from what `folded` returns."""

    def __init__(self) -> None:
        self.arms = 0
        self.audiences: NDArray[np.uint64] = np.array([0, POOLED_AUDIENCE], np.uint64)
        self.timeline = Timeline.empty(FIRST_FEATURE + 2)
        self.features = (Feature(),) * MAX_FEATURES
        self.joint = Sums.empty(FIRST_FEATURE + MAX_FEATURES + 1)
        self._buckets: Ints = np.zeros(1, np.int64)
        self._waiting: list[Facts] = []
        self._waiting_rows = 0
        self._names = ValueNames()  # of values that have no counts yet

    def name_values(self, names: ValueNames) -> None:
        """Call it before adding impressions that hold these codes."""
        self._names |= names

    def add(self, facts: Facts, buckets: Ints | None = None) -> None:
        """`buckets` are the starts of the history's buckets, once it has these facts."""
        self._follow(buckets)
        self._waiting.append(facts)
        self._waiting_rows += len(facts.arm)
        if self._waiting_rows >= ROWS_TO_FOLD or len(self._waiting) >= BATCHES_TO_FOLD:
            self._fold()

    def folded(self) -> Self:
        """A cheap copy with everything added so far, which later additions leave alone."""
        self._fold()
        cells = copy(self)
        cells._waiting, cells._names = [], dict(self._names)
        return cells

    @property
    def are_alike(self) -> bool:
        """Whether no impression has had an audience, a slot, a repeat or a feature. It needs no folding."""
        waiting = (facts.cell.view(np.uint8).any() for facts in self._waiting)
        return not (self._placements.any() or any(feature.name for feature in self.features) or any(waiting))

    @property
    def has_context(self) -> bool:
        return any(feature.name for feature in self.folded().features)

    @property
    def has_placements(self) -> bool:
        """Whether impressions differ in audience, slot or repeat."""
        keys = self.folded()._placements
        return bool((keys != keys[:, :1]).any())

    @property
    def _placements(self) -> NDArray[np.int16]:
        return self.timeline.sums.keys[PERIOD + 1 : ARM]

    def by_audience(self) -> Breakdown[int]:
        sums = self.folded().timeline.sums
        return _breakdown(self.audiences.tolist(), sums.by_arm(sums.keys[1 + AUDIENCE], len(self.audiences), self.arms))

    def by_slot(self) -> Breakdown[int]:
        """Slot 0 has the impressions that named none."""
        sums = self.folded().timeline.sums
        return _breakdown(list(range(MAX_SLOTS + 1)), sums.by_arm(sums.keys[1 + SLOT], MAX_SLOTS + 1, self.arms))

    def by_value(self, name: str) -> Breakdown[str | None]:
        """The label "" is the missing value, and None stands for all values past the limit."""
        strata = self.folded().timeline.sums
        rows: dict[str | None, Floats] = {"": strata.by_arm(np.zeros(strata.size, np.int64), 1, self.arms)[:, 0]}
        for feature in self.features:
            sums = feature.timeline.sums
            own = [(index, value.text) for index, value in enumerate(feature.values) if value.feature == name]
            table = sums.by_arm(sums.keys[VALUE], len(feature.values), self.arms) if own else np.zeros(0)
            for index, text in own:
                rows[text], rows[""] = rows.get(text, 0) + table[:, index], rows[""] - table[:, index]
        return _breakdown(list(rows), np.stack(list(rows.values()), 1))

    def merge(self, other: Self, buckets: Ints | None = None) -> None:
        self._fold()
        self._follow(buckets)
        other = other.folded()
        audience = self._indices_of(other.audiences)
        theirs, features = other.joint.renamed(AUDIENCE, audience), list(self.features)
        self.timeline = self.timeline.merged(
            other.timeline.renamed(1 + AUDIENCE, audience), self._buckets, MOST_STRATA_ROWS
        )
        for place, feature in enumerate(other.features):
            if feature.name or features[place].name:
                features[place], our_groups, their_groups = features[place].merged(feature, self._buckets)
                self.joint = self.joint.renamed(FIRST_FEATURE + place, our_groups)
                theirs = theirs.renamed(FIRST_FEATURE + place, their_groups)
        self.features, self.joint = tuple(features), self.joint.plus(theirs)
        self._keep_bounded()

    def select(self, columns: Ints) -> Self:
        cells, arms = self.folded(), self.arms
        cells.timeline, cells.joint = cells.timeline.select(columns, arms), cells.joint.select(columns, arms)
        cells.features = tuple(Feature(f.values, f.timeline.select(columns, arms)) for f in cells.features)
        cells.arms = len(columns)
        return cells

    def to_arrays(self) -> Arrays:
        self._fold()
        arrays = {"arms": np.array([self.arms]), "audiences": self.audiences, "buckets": self._buckets}
        arrays |= {**self.joint._asdict(), **self.timeline.to_arrays("strata")}
        for place, feature in enumerate(self.features):
            arrays |= feature.to_arrays(str(place)) if feature.name else {}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        cells = cls()
        cells.arms, cells.audiences, cells._buckets = int(arrays["arms"][0]), arrays["audiences"], arrays["buckets"]
        cells.joint, cells.timeline = Sums(arrays["keys"], arrays["amounts"]), Timeline.from_arrays(arrays, "strata")
        cells.features = tuple(
            Feature.from_arrays(arrays, str(place)) if f"{place}.values" in arrays else unused
            for place, unused in enumerate(cells.features)
        )
        return cells

    def _follow(self, buckets: Ints | None) -> None:
        if buckets is not None and len(buckets):
            self._buckets = buckets

    def _fold(self) -> None:
        if not self._waiting_rows:
            return
        facts = concatenated(self._waiting)
        cell, at, amounts = facts.cell, facts.shown_at, amounts_of(facts)
        keys = np.empty((len(self.joint.keys), len(at)), np.int16)
        keys[AUDIENCE], keys[SLOT], keys[REPEAT] = self._indices_of(cell["audience"]), cell["slot"], cell["repeat"]
        keys[ARM], features = facts.arm, list(self.features)
        placed = Sums(keys[[AUDIENCE, SLOT, REPEAT, ARM]], amounts)
        self.timeline = self.timeline.plus(at, placed, self._buckets, MOST_STRATA_ROWS)
        for place, codes in enumerate(np.ascontiguousarray(cell["context"].T)):
            index: Ints | int = 0
            if codes.any():
                rows = Sums(keys[ARM:], amounts)
                features[place], index = features[place].add(codes, self._names, at, rows, self._buckets)
            keys[FIRST_FEATURE + place] = features[place].groups[index]
        self.features, self.joint = tuple(features), self.joint.plus(Sums(keys, amounts))
        self._waiting, self._waiting_rows = [], 0
        self._forget_settled_names()
        self._keep_bounded()

    def _forget_settled_names(self) -> None:
        if self._names:
            full = {name for feature in self.features for name in feature.pooled}
            unknown = set(self._names).difference(*(feature.index_of for feature in self.features))
            self._names = {code: self._names[code] for code in unknown if self._names[code][0] not in full}

    def _indices_of(self, audiences: NDArray[np.uint64]) -> Ints:
        if not audiences.any():
            return np.zeros(len(audiences), np.int64)
        distinct, which, sizes = np.unique(audiences, return_inverse=True, return_counts=True)
        by_size = distinct[np.argsort(-sizes, kind="stable")]
        self.audiences = np.append(self.audiences, by_size[~np.isin(by_size, self.audiences)][: 4 * MOST_AUDIENCES])
        index = {audience: index for index, audience in enumerate(self.audiences.tolist())}
        indices: Ints = np.array([index.get(audience, index[POOLED_AUDIENCE]) for audience in distinct.tolist()])[which]
        return indices

    def _keep_bounded(self) -> None:
        if len(self.audiences) > MOST_AUDIENCES:
            self._pool_idle_audiences()
        while self.joint.size > MOST_JOINT_ROWS and any(feature.groups[1:].any() for feature in self.features):
            self._lump_rare_values()

    def _pool_idle_audiences(self) -> None:
        keys, amounts = self.timeline.sums
        traffic = np.bincount(keys[1 + AUDIENCE], amounts[0] * (keys[PERIOD] + 1.0) ** 3, len(self.audiences))
        traffic[:2] = np.inf
        kept = np.sort(np.argsort(-traffic, kind="stable")[:AUDIENCES_KEPT])
        new = np.ones(len(traffic), np.int64)
        new[kept] = np.arange(len(kept))
        self.audiences, self.joint = self.audiences[kept], self.joint.renamed(AUDIENCE, new).compacted()
        self.timeline = self.timeline._replace(sums=self.timeline.sums.renamed(1 + AUDIENCE, new).compacted())

    def _lump_rare_values(self) -> None:
        """The rarer half of the values of the feature that has the most."""
        place = int(np.argmax([np.count_nonzero(feature.groups[1:]) for feature in self.features]))
        feature, key = self.features[place], FIRST_FEATURE + place
        sizes = np.bincount(self.joint.keys[key], self.joint.amounts[0], len(feature.values) + 1)[1:]
        apart = np.flatnonzero(feature.groups[1:]) + 1
        rare = apart[np.argsort(-sizes[apart], kind="stable")[len(apart) // 2 :]]
        feature = feature.lumping(np.isin(np.arange(len(sizes)), rare))
        self.features = (*self.features[:place], feature, *self.features[place + 1 :])
        self.joint = self.joint.renamed(key, np.append(0, feature.groups)).compacted()


def _breakdown[Label](labels: list[Label], sums: Floats) -> Breakdown[Label]:
    used = np.flatnonzero(sums[:5].any((0, 2)))
    return Breakdown([labels[row] for row in used], *Measures.of(sums[:, used]))
