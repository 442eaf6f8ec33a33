"""Makes one shard's commit from packed events: the impressions summed, and everything sorted by experiment."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from optimizer.counts.journal import sum_views, sums_frame
from optimizer.counts.packing import Array, Column, Packed
from optimizer.counts.rows import IMPRESSION, offset_of
from optimizer.events.contexts import ValueNames
from optimizer.events.visitors import CELL
from optimizer.experiments.experiment import Experiment
from optimizer.stream.store import Commit, Events

_CELL_AT, _CONTEXT_AT = offset_of(IMPRESSION, "view.cell"), offset_of(IMPRESSION, "view.cell.context")
# A time and a lot fill only six of their eight bytes, so a view with no cell ends here.
_PLAIN_WIDTH = _CELL_AT - 2
_CODE_BYTES = CELL["context"].base.itemsize


def commit_of(packed: Packed, experiments: Sequence[Experiment], names: ValueNames) -> Commit:
    """`names` has those of all the features' values in the events."""
    impressions, outcomes, totals, fates = (_by_experiment(column, len(experiments)) for column in packed)
    shown = packed.impressions
    sums, owners = sum_views(shown.events["view"], 1, shown.origins["experiment"])
    starts = owners.searchsorted(np.arange(len(experiments) + 1)).tolist()
    events = []
    for number, experiment in enumerate(experiments):
        columns = impressions[number], outcomes[number], totals[number]
        if not any(len(column.events) for column in (*columns, fates[number])):
            continue
        rows, set_aside = sums[starts[number] : starts[number + 1]], Counter(fates[number].events.tolist())
        named = _names_in(names, len(experiment.features), rows, totals[number].events) if names else {}
        frame = sums_frame(rows.tobytes(), named, set_aside) if len(rows) or set_aside or named else b""
        events.append(
            Events(
                experiment.token, frame, *trimmed(columns[0].events, len(experiment.features)), *_with_marks(*columns)
            )
        )
    return Commit(events=events, expiries=expiries_of(shown.events, packed.outcomes.events))


def _names_in(names: ValueNames, features: int, *tables: Array) -> ValueNames:
    codes = np.unique(np.concatenate([rows["view"]["cell"]["context"][:, :features] for rows in tables]))
    return {code: names[code] for code in codes.tolist() if code}


def expiries_of(*events: Array) -> dict[int, int]:
    times, counts = np.unique(np.concatenate([some["header"]["expiry"] for some in events]), return_counts=True)
    return dict(zip(times.tolist(), counts.tolist(), strict=True))


def _by_experiment(column: Column, experiments: int) -> list[Column]:
    if not len(column.events):
        return [column] * experiments
    numbers = column.origins["experiment"]
    if numbers.any():
        column = column.take(numbers.astype(np.uint16).argsort(kind="stable"))
    starts = column.origins["experiment"].searchsorted(np.arange(experiments + 1)).tolist()
    return [Column(column.origins[start:stop], column.events[start:stop]) for start, stop in pairwise(starts)]


def trimmed(impressions: Array, features: int) -> tuple[bytes, int]:
    """Redis keeps these bytes for every id, so the unused end of the cell is left off."""
    table = impressions.view(np.uint8).reshape(-1, IMPRESSION.itemsize)
    width = _CONTEXT_AT + _CODE_BYTES * features if table[:, _CELL_AT:].any() else _PLAIN_WIDTH
    return table[:, :width].tobytes(), width


def _with_marks(impressions: Column, outcomes: Column, totals: Column) -> tuple[bytes, bytes, bytes, bytes, bytes]:
    return (
        _marks(impressions.origins),
        outcomes.events.tobytes(),
        _marks(outcomes.origins),
        totals.events.tobytes(),
        _marks(totals.origins),
    )


def _marks(origins: Array) -> bytes:
    return origins["mark"].tobytes() if len(origins) and origins["mark"]["source"].any() else b""
