"""Makes one shard's commit from packed events: the impressions summed, and everything sorted by experiment."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optimizer.arrays import Ints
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


class _Part(NamedTuple):
    """One experiment's events of one type. They have marks only if some of them came from a file."""

    events: Array
    marks: bytes


def commit_of(packed: Packed, experiments: Sequence[Experiment], names: ValueNames) -> Commit:
    """`names` has those of all the features' values in the events."""
    shown = packed.impressions
    sums, owners = sum_views(shown.events["view"], 1, shown.origins["experiment"])
    parts = zip(
        experiments,
        _split(sums, owners, len(experiments)),
        *(_by_experiment(column, len(experiments)) for column in packed),
        strict=True,
    )
    events = []
    for experiment, rows, (impressions, impression_marks), outcomes, totals, (fates, _) in parts:
        if len(rows) or len(outcomes.events) or len(totals.events) or len(fates):
            features = len(experiment.features)
            named = _names_in(names, features, rows, totals.events) if names and features else {}
            set_aside = Counter(fates.tolist()) if len(fates) else {}
            frame = sums_frame(rows.tobytes(), named, set_aside) if len(rows) or set_aside or named else b""
            events.append(
                Events(
                    experiment.token,
                    frame,
                    *trimmed(impressions, features),
                    impression_marks,
                    outcomes.events.tobytes(),
                    outcomes.marks,
                    totals.events.tobytes(),
                    totals.marks,
                )
            )
    return Commit(events=events, expiries=expiries_of(shown.events, packed.outcomes.events))


def _names_in(names: ValueNames, features: int, *tables: Array) -> ValueNames:
    contexts = [rows["view"]["cell"]["context"][:, :features] for rows in tables]
    codes = np.unique(np.concatenate(contexts))
    return {code: names[code] for code in codes.tolist() if code}


def expiries_of(*events: Array) -> dict[int, int]:
    expiries = [some["header"]["expiry"] for some in events]
    times, counts = np.unique(np.concatenate(expiries), return_counts=True)
    return dict(zip(times.tolist(), counts.tolist(), strict=True))


def _by_experiment(column: Column, experiments: int) -> list[_Part]:
    if not len(column.events):
        return [_Part(column.events, b"")] * experiments
    numbers = column.origins["experiment"]
    if numbers.any():
        column = column.take(numbers.astype(np.uint16).argsort(kind="stable"))
    numbers, marks = column.origins["experiment"], column.origins["mark"]
    own_marks = [b""] * experiments
    if marks["source"].any():
        own_marks = [own.tobytes() if own["source"].any() else b"" for own in _split(marks, numbers, experiments)]
    return list(map(_Part, _split(column.events, numbers, experiments), own_marks, strict=True))


def _split(rows: Array, numbers: Ints, count: int) -> list[Array]:
    """The rows with each number below `count`. They are in the order of their numbers."""
    return [rows[start:stop] for start, stop in pairwise(numbers.searchsorted(np.arange(count + 1)).tolist())]


def trimmed(impressions: Array, features: int) -> tuple[bytes, int]:
    """Redis keeps these bytes for every id, so the unused end of the cell is left off."""
    table = impressions.view(np.uint8).reshape(-1, IMPRESSION.itemsize)
    width = _CONTEXT_AT + _CODE_BYTES * features if table[:, _CELL_AT:].any() else _PLAIN_WIDTH
    return table[:, :width].tobytes(), width
