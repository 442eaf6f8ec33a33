"""The cells as dense tables of values by ads: one each for time, placements, every feature and small pairs."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.cells import AUDIENCE, FIRST_FEATURE, REPEAT, SLOT, Cells
from optimizer.counts.evidence import Evidence
from optimizer.counts.features import VALUE
from optimizer.counts.outliers import tamed
from optimizer.counts.sparse import ARM, PERIOD, Keys, Measures, Sums, period_at
from optimizer.limits import MAX_SLOTS

# The quietest placements past this limit share a level with the others of their slot.
MOST_PLACEMENTS = 200
# A feature's quietest values are left at their prior, so that its table has at most this many entries.
MOST_ENTRIES, FEWEST_VALUES = 3000, 16
# A pair is made of the values that cover this much of each feature's traffic, if they make few combinations.
MAIN_PART, LARGEST_PAIR, MOST_PAIRS = 0.95, 16, 6


class Spread(NamedTuple):
    """Impressions in sparse rows, each with its flat position in a table of values by ads, and of periods by ads."""

    impressions: Floats
    by_value: Ints
    by_period: Ints


class Margin(NamedTuple):
    """Tables of (values, ads). Hits are in units that scatter like Poisson counts."""

    shown: Floats
    hits: Floats
    group: Ints  # for each value, its key in the joint table, which several may share
    by_group: Ints  # for each row of the joint table, its flat position in a table of groups by ads
    spread: Spread | None  # pairs have none


class Margins:
    def __init__(self, evidence: Evidence, cells: Cells) -> None:
        self.cells, self.arms, self._kind = cells, cells.arms, evidence.kind
        reward, self._excess, self._unit, _ = tamed(evidence)
        self._rates = reward / np.maximum(evidence.impressions, 1)
        hits, shown = np.maximum(reward, 0) / self._unit, np.maximum(evidence.impressions, 0) / self._unit
        # For each ad, the hits of one impression at the average rate.
        self.due_each: Floats = (hits.sum() + 1e-3) / max(shown.sum(), 1e-9) / self._unit

        strata = cells.timeline
        joined = np.concatenate([feature.timeline.joined for feature in cells.features])
        self.starts: Ints = np.union1d(strata.starts[:1], np.setdiff1d(strata.starts, joined))
        self._period = period_at(self.starts, strata.starts)[strata.sums.keys[PERIOD]]
        self._by_period = strata.sums.by_arm(self._period, len(self.starts), self.arms)
        self.shown, self.hits = self._shown_and_hits(self._by_period)

    def of_placements(self) -> Margin:
        strata, joint = self.cells.timeline.sums, self.cells.joint
        codes, slots = _placement_codes(strata.keys[1:]), MAX_SLOTS + 1
        sizes = np.bincount(codes, np.abs(strata.amounts[0]), len(self.cells.audiences) * 2 * slots)
        busy = _busiest(sizes, MOST_PLACEMENTS)
        row_of = len(busy) + np.arange(len(sizes)) % slots
        row_of[busy] = np.arange(len(busy))
        row, rows = row_of[codes], len(busy) + slots
        by_group = self._flat(row_of[_placement_codes(joint.keys)], joint)
        spread = Spread(strata.amounts[0], self._flat(row, strata), self._flat(self._period, strata))
        return Margin(*self._shown_and_hits(strata.by_arm(row, rows, self.arms)), np.arange(rows), by_group, spread)

    def of_feature(self, place: int) -> Margin:
        feature, joint, periods = self.cells.features[place], self.cells.joint, len(self.starts)
        sums = feature.timeline.sums
        table = sums.by_arm(sums.keys[VALUE], len(feature.values), self.arms)
        table[:, 0] = self._by_period.sum(1) - table.sum(1)
        by_period = self._flat(period_at(self.starts, feature.timeline.starts)[sums.keys[PERIOD]], sums)
        missing = np.maximum(self.shown.ravel() - np.bincount(by_period, sums.amounts[0], periods * self.arms), 0)
        everywhere = np.arange(len(missing))
        spread = Spread(
            np.append(sums.amounts[0], missing),
            np.append(self._flat(sums.keys[VALUE], sums), everywhere % self.arms),
            np.append(by_period, everywhere),
        )
        by_group = self._flat(joint.keys[FIRST_FEATURE + place], joint)
        return Margin(*self._shown_and_hits(table), feature.groups, by_group, spread)

    def of_pair(self, places: tuple[int, int], main: dict[int, Ints]) -> Margin:
        """Row `i × len(main[second]) + j` has those two main values, and the last row all other combinations."""
        joint, (first, second) = self.cells.joint, places
        i, j = (
            rank_among(main[p], len(self.cells.features[p].values) + 1)[joint.keys[FIRST_FEATURE + p] - 1]
            for p in places
        )
        rows = len(main[first]) * len(main[second]) + 1
        row = np.where((i < 0) | (j < 0), rows - 1, i * len(main[second]) + j)
        tables = self._shown_and_hits(joint.by_arm(row, rows, self.arms))
        return Margin(*tables, np.arange(rows), self._flat(row, joint), None)

    def busiest_values(self, margin: Margin) -> Ints:
        return _busiest(margin.shown.sum(1), max(MOST_ENTRIES // self.arms, FEWEST_VALUES))

    def _flat(self, row: Ints | Keys, sums: Sums) -> Ints:
        places: Ints = row.astype(np.int64) * self.arms + sums.keys[ARM]
        return places

    def _shown_and_hits(self, table: Floats) -> tuple[Floats, Floats]:
        measures = Measures.of(table)
        shown = np.maximum(table[0], 0)
        reward = {"click": table[1], "conversion": table[2], "value": measures.value}[self._kind]
        if self._excess.any():
            # An outlier is one user or one order, so it comes off the one value that stands out most.
            surplus = np.sign(self._excess) * (reward - shown * self._rates) / np.sqrt(shown + 1)
            reward = reward - self._excess * (np.arange(len(shown))[:, None] == surplus.argmax(0))
        return shown, np.maximum(reward, 0) * (shown > 0) / self._unit


def main_values(margin: Margin) -> Ints:
    """The busiest values that together have nearly all traffic, less those that the joint table has lumped."""
    sizes = margin.shown.sum(1)
    busy = _busiest(sizes, len(sizes))
    main = busy[: np.searchsorted(sizes[busy].cumsum(), MAIN_PART * sizes.sum()) + 1]
    return main if margin.group[main].all() else main[:0]


def small_pairs(main: dict[int, Ints]) -> list[tuple[int, int]]:
    varied = [place for place, values in main.items() if len(values) > 1]
    sizes = {(first, second): len(main[first]) * len(main[second]) for first, second in combinations(varied, 2)}
    return [pair for pair in sorted(sizes, key=sizes.__getitem__) if sizes[pair] <= LARGEST_PAIR][:MOST_PAIRS]


def rank_among(chosen: Ints, size: int) -> Ints:
    """For each number below `size`, its position in `chosen`, or -1."""
    rank = np.full(size, -1)
    rank[chosen] = np.arange(len(chosen))
    return rank


def _busiest(sizes: Floats | Ints, most: int) -> Ints:
    used = np.flatnonzero(sizes > 0)
    return used[np.argsort(-sizes[used], kind="stable")[:most]]


def _placement_codes(keys: Keys) -> Ints:
    codes: Ints = (keys[AUDIENCE].astype(np.int64) * 2 + keys[REPEAT]) * (MAX_SLOTS + 1) + keys[SLOT]
    return codes
