"""Shares for many kinds of request at once, in the form that a draw needs."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from optimizer.arrays import Bools, Floats
from optimizer.events.messages import Group
from optimizer.events.visitors import CELL, value_code, value_text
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
# A list with at most this part of the ads is not worth a row as wide as all of them.
SHORT_LIST = 0.25


class Table(Struct, gc=False):
    """The ads that one kind of request may get. A table with no group is for a request that may get none."""

    arms: Sequence[str]
    shares: Sequence[float]
    edges: Sequence[float]
    pick: Pick
    group: Group | None


NOTHING = Table((), (), (), pick_for(0), None)


def open_columns(experiment: Experiment, eligible: Eligible, barred: frozenset[str]) -> list[int]:
    """The ads that a request may get, in the experiment's order."""
    active = experiment.active_columns
    names = active.keys() if eligible is None else active.keys() & eligible
    return sorted(map(active.__getitem__, names - barred if barred else names))


def tables_for(
    experiment: Experiment, policy: Policy, kinds: Sequence[Kind], batch: int
) -> Iterator[tuple[Kind, Table]]:
    width = len(experiment.arms)
    columns_of = {rules: open_columns(experiment, *rules) for rules in {kind[1:3] for kind in kinds}}
    # By whether they are held out, and whether their lists are short.
    alike: dict[tuple[bool, bool], tuple[list[Kind], list[list[int]]]] = {}
    for kind in kinds:
        if columns := columns_of[kind[1:3]]:
            is_short = width > BLOCK and len(columns) <= SHORT_LIST * width
            together, lists = alike.setdefault((kind[0], is_short), ([], []))
            together.append(kind)
            lists.append(columns)
        else:
            yield kind, NOTHING
    for (held_out, is_short), (together, lists) in alike.items():
        step = MOST_AT_ONCE // (max(map(len, lists)) if is_short else width) + 1
        make = _short_tables if is_short else _full_tables
        for first in range(0, len(together), step):
            some = together[first : first + step]
            cells = None if held_out else _cells(experiment, some)
            tables = make(experiment, None if held_out else policy, lists[first : first + step], cells, batch)
            yield from zip(some, tables, strict=True)


def masks_of(lists: list[list[int]], width: int) -> Bools:
    """Many kinds differ only in their features, and share one list."""
    distinct = {id(columns): columns for columns in lists}
    masks = np.zeros((len(distinct), width), np.bool_)
    rows = np.arange(len(distinct)).repeat(list(map(len, distinct.values())))
    masks[rows, list(chain.from_iterable(distinct.values()))] = True
    if len(distinct) == len(lists):
        return masks
    row_of = {key: row for row, key in enumerate(distinct)}
    return masks[[row_of[id(columns)] for columns in lists]]


def _full_tables(
    experiment: Experiment, policy: Policy | None, lists: list[list[int]], cells: NDArray[np.void] | None, batch: int
) -> list[Table]:
    """With a place for each of the experiment's ads. The holdout has no policy."""
    arms, eligible = experiment.arms, masks_of(lists, len(policy.evidence.pending) if policy else len(experiment.arms))
    if policy:
        shares = traffic_shares(policy, eligible, batch, min_share=experiment.definition.min_share, cells=cells)
    else:
        shares = normalised(eligible)
    shares = _probabilities(shares[:, : len(arms)])
    pick, group = pick_for(len(arms)), _group(policy)
    return [
        Table(arms, row, edges, pick, group) for row, edges in zip(_rows(shares), _rows(edges_of(shares)), strict=True)
    ]


def _short_tables(
    experiment: Experiment, policy: Policy | None, lists: list[list[int]], cells: NDArray[np.void] | None, batch: int
) -> list[Table]:
    """With places only for the ads in each list."""
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    eligible = np.arange(lengths.max()) < lengths[:, None]
    columns = np.zeros(eligible.shape, np.int64)
    columns[eligible] = list(chain.from_iterable(lists))
    if policy:
        among = policy.shares_among(columns, eligible, batch, cells)
        shares = _probabilities(with_floor(among, eligible, experiment.definition.min_share))
    else:
        shares = normalised(eligible)
    name_of, group = experiment.arms.__getitem__, _group(policy)
    return [
        Table(list(map(name_of, listed)), row, edges[: len(listed)], pick_for(len(listed)), group)
        for listed, row, edges in zip(lists, _rows(shares), _rows(edges_of(shares)), strict=True)
    ]


def _group(policy: Policy | None) -> Group:
    return "bandit" if policy else "holdout"


def _probabilities(shares: Floats) -> Floats:
    """A decision comes back as an impression, which refuses a probability that rounding took past 1."""
    return np.minimum(shares, 1, dtype=np.float64, order="C")


def _rows(table: Floats) -> Sequence[Sequence[float]]:
    """Lists are the quickest to search, but a long one takes longer to make than all its draws together."""
    return table.tolist() if table.shape[-1] <= BLOCK else [row.data for row in table]  # type: ignore[no-any-return]


def _cells(experiment: Experiment, kinds: Sequence[Kind]) -> NDArray[np.void] | None:
    if not any(kind[3] for kind in kinds):
        return None
    declared = experiment.definition.context
    codes = [list(map(_code, declared, kind[3] or [None] * len(declared))) for kind in kinds]
    cells = np.zeros(len(kinds), CELL)
    cells["context"][:, list(map(experiment.features.index, declared))] = codes
    return cells


@lru_cache(2**14, typed=True)
def _code(feature: str, value: str | int | bool | None) -> int:
    return value_code(feature, value_text(value))
