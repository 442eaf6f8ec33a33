"""Shares for many kinds of request at once, in the form that a draw needs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, compress, repeat
from math import ceil
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from optimizer.arrays import Bools, Floats, Ints
from optimizer.events.contexts import value_code
from optimizer.events.messages import Group
from optimizer.events.visitors import CELL
from optimizer.experiments.experiment import Experiment
from optimizer.policies.base import Policy, normalised
from optimizer.policies.draw import BLOCK, Pick, edges_of, pick_for
from optimizer.serving.requests import Values
from optimizer.serving.shares import traffic_shares, with_floor

Eligible = tuple[str, ...] | None
# All that a request's shares depend on: whether it is in the holdout, its `eligible` list, the ads that rules or
# earlier slots have barred, and its features.
Kind = tuple[bool, Eligible, frozenset[str], Values]

# The policy is asked for at most this many shares in one call, which keeps its arrays in the processor's cache.
MOST_AT_ONCE = 30_000


class Table(Struct, gc=False):
    """The ads that one kind of request may get. A table with no group is for a request that may get none."""

    arms: Sequence[str]
    shares: Sequence[float]
    edges: Sequence[float]
    pick: Pick
    group: Group | None


NOTHING = Table((), (), (), pick_for(0), None)


class TableMaker:
    """For one definition. An ad's column is its place in `experiment.arms`."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._arms = experiment, experiment.arms
        self._names = np.array(experiment.arms, object)
        self._active = np.isin(np.arange(len(self._arms)), list(experiment.active_columns.values()))
        self._places = [experiment.features.index(feature) for feature in experiment.definition.context]

    def tables(self, policy: Policy, kinds: Sequence[Kind], batch: int) -> Iterator[tuple[Kind, Table]]:
        """In any order. A short list gets a table of its own ads alone, so that its cost is not that of all ads."""
        width = len(self._arms)
        longest_short = max(BLOCK, width // 8) if width > BLOCK else -1
        # By whether they are held out, and the blocks in a short list: a draw must not depend on the rest of a batch.
        alike: dict[tuple[bool, int], list[Kind]] = {}
        for kind in kinds:
            blocks = ceil(len(kind[1]) / BLOCK) if kind[1] and len(kind[1]) <= longest_short else 0
            alike.setdefault((kind[0], blocks), []).append(kind)
        for (held_out, blocks), together in alike.items():
            make, step = self._short if blocks else self._full, MOST_AT_ONCE // (blocks * BLOCK or width) + 1
            for first in range(0, len(together), step):
                yield from make(None if held_out else policy, together[first : first + step], batch)

    def masks(self, kinds: Sequence[Kind], width: int) -> Bools:
        """Which ads each kind may get. The counts may have more columns than the experiment has ads."""
        # One more column takes the names that are not ours.
        masks, other = np.zeros((len(kinds), width + 1), np.bool_), width
        masks[[kind[1] is None for kind in kinds], : len(self._arms)] = self._active
        named: dict[bool, list[Collection[str]]] = {True: [k[1] or () for k in kinds], False: [k[2] for k in kinds]}
        for allowed, lists in named.items():
            if any(lists):
                masks[np.arange(len(kinds)).repeat(list(map(len, lists))), self._columns(lists, other)] = allowed
        return masks[:, :width]

    def _full(self, policy: Policy | None, kinds: list[Kind], batch: int) -> Iterator[tuple[Kind, Table]]:
        """The holdout has no policy."""
        arms, floor = self._arms, self._experiment.definition.min_share
        eligible = self.masks(kinds, len(policy.evidence.pending) if policy else len(arms))
        empty, kinds, eligible, _ = _without_empty(kinds, eligible, eligible)
        if not kinds:
            return empty
        if policy:
            shares = traffic_shares(policy, eligible, batch, min_share=floor, cells=self._cells(kinds))[:, : len(arms)]
        else:
            shares = normalised(eligible)
        return chain(empty, zip(kinds, _tables(repeat(arms), shares, policy), strict=True))

    def _short(self, policy: Policy | None, kinds: list[Kind], batch: int) -> Iterator[tuple[Kind, Table]]:
        other = len(self._arms)
        lists = [
            [arm for arm in listed or () if arm not in barred] if barred else listed or ()
            for _, listed, barred, _ in kinds
        ]
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        columns = np.full((len(lists), max(len(kind[1] or ()) for kind in kinds)), other)
        columns[np.arange(columns.shape[1]) < lengths[:, None]] = self._columns(lists, other)
        # In order, so that the draw doesn't depend on the order of the list, and an ad listed twice counts once.
        columns.sort()
        eligible = columns < other
        eligible[:, 1:] &= columns[:, 1:] != columns[:, :-1]
        empty, kinds, eligible, columns = _without_empty(kinds, eligible, columns * eligible)
        if not kinds:
            return empty
        if policy:
            among = policy.shares_among(columns, eligible, batch, self._cells(kinds))
            shares = with_floor(among, eligible, self._experiment.definition.min_share)
        else:
            shares = normalised(eligible)
        return chain(empty, zip(kinds, _tables(self._names[columns].tolist(), shares, policy), strict=True))

    def _columns(self, lists: Sequence[Collection[str]], other: int) -> Ints:
        """Of all the lists' names in turn. One that is not in rotation gets `other`."""
        return np.fromiter(
            map(self._experiment.active_columns.get, chain.from_iterable(lists), repeat(other)), np.int64
        )

    def _cells(self, kinds: Sequence[Kind]) -> NDArray[np.void] | None:
        if not kinds[0][3]:
            return None
        cells, columns = np.zeros(len(kinds), CELL), zip(*[kind[3] for kind in kinds], strict=False)
        features = self._experiment.definition.context
        cells["context"].T[self._places] = [
            list(map(value_code, repeat(feature), values)) for feature, values in zip(features, columns, strict=False)
        ]
        return cells


def _without_empty(
    kinds: list[Kind], eligible: Bools, more: NDArray[Any]
) -> tuple[Iterator[tuple[Kind, Table]], list[Kind], Bools, NDArray[Any]]:
    """Sets aside the kinds that may get no ad, since a policy needs one at least."""
    possible = np.asarray(eligible.any(-1))
    if all(keep := possible.tolist()):
        return iter(()), kinds, eligible, more
    empty = ((kind, NOTHING) for kind, kept in zip(kinds, keep, strict=True) if not kept)
    return empty, list(compress(kinds, keep)), eligible[possible], more[possible]


def _tables(arms: Iterable[Sequence[str]], shares: Floats, policy: Policy | None) -> Iterator[Table]:
    # A decision comes back as an impression, which refuses a probability that rounding took past 1.
    shares = np.minimum(shares, 1, dtype=np.float64, order="C")
    group: Group = "bandit" if policy else "holdout"
    return map(Table, arms, _rows(shares), _rows(edges_of(shares)), repeat(pick_for(shares.shape[-1])), repeat(group))


def _rows(table: Floats) -> Sequence[Sequence[float]]:
    """A list is the quickest to search, but for many or long rows views are quicker to make and to fetch."""
    if table.size <= BLOCK * BLOCK:
        rows: list[list[float]] = table.tolist()
        return rows
    flat, width = table.reshape(-1).data, table.shape[-1]
    return [flat[first : first + width] for first in range(0, table.size, width)]
