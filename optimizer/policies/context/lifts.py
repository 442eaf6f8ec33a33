"""Looks up how a visitor's features shift each ad's strength, in a few array operations for a whole batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Floats, Ints
from optimizer.counts.cells import Cells
from optimizer.policies.context.effects import Effect
from optimizer.policies.context.margins import rank_among


class Lifts:
    """The rows of all terms are in one table. Each feature's value has a number, which says what rows it takes."""

    def __init__(self, effects: list[Effect], cells: Cells) -> None:
        tables = [np.stack((effect.term.log_lift, effect.term.variance)) for effect in effects]
        self._table: NDArray[Any] = np.concatenate(tables, 1).astype(np.float32)
        sizes = np.array([table.shape[1] for table in tables])
        self._last_rows = sizes.cumsum() - 1

        self._places = np.unique([place for effect in effects for place in effect.places])
        features = [cells.features[place] for place in self._places]
        # After each feature's values comes a number for those that it has not seen.
        firsts = np.cumsum([0] + [len(feature.values) + 1 for feature in features])
        self._unseen = firsts[:-1] + [max(f.pooled.values(), default=len(f.values)) for f in features]
        self._prefixes = np.arange(len(features)) << 32
        numbers = {
            prefix | code: first + index
            for prefix, first, feature in zip(self._prefixes.tolist(), firsts.tolist(), features, strict=False)
            for code, index in feature.index_of.items()
        }
        self._keys, self._numbers = np.array(sorted(numbers.items())).T.copy()

        # A term's row is the sum of its values' offsets. A value outside the term sends it past its last row.
        self._offsets = np.zeros((firsts[-1], len(effects)), np.int64)
        for term, effect in enumerate(effects):
            stride = 1
            for place, values in zip(effect.places[::-1], effect.values[::-1], strict=True):
                first, end = firsts[self._places.searchsorted(place) :][:2]
                rank = rank_among(values, int(end - first))
                self._offsets[first:end, term] = np.where(rank < 0, sizes[term], rank * stride)
                stride *= len(values)
        self._offsets[: firsts[1]] += sizes.cumsum() - sizes
        self._traffic = [effect.traffic / max(effect.traffic.sum(), 1) for effect in effects]

    def of(self, context: NDArray[np.uint32], columns: Ints | None) -> Floats:
        """The log lift and its variance, as (2, requests, ads): for all ads, or for each request's `columns`."""
        keys = context[:, self._places].T | self._prefixes[:, None]
        found = self._keys.searchsorted(keys, "right") - 1
        numbers = np.where(self._keys[found] == keys, self._numbers[found], self._unseen[:, None])
        return self._summed(np.minimum(self._offsets.take(numbers, 0).sum(0), self._last_rows).T, columns)

    def of_typical(self, visitors: int) -> Floats:
        """The same for a fixed sample of the traffic so far, in which the terms are independent."""
        rng, quantiles = np.random.default_rng(0), (np.arange(visitors) + 0.5) / visitors
        rows = [
            last - len(traffic) + 1 + traffic[:-1].cumsum().searchsorted(rng.permutation(quantiles))
            for last, traffic in zip(self._last_rows, self._traffic, strict=True)
        ]
        return self._summed(np.array(rows), None)

    def _summed(self, rows: Ints, columns: Ints | None) -> Floats:
        parts = self._table.take(rows, 1) if columns is None else self._table[:, rows[..., None], columns]
        sums: Floats = parts.sum(1)
        return sums
