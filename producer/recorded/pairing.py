"""Pairs a log's rows with the views in the ledger. It works a part at a time, so memory stays small."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools
from producer.files.spool import HashParts, Spool
from producer.recorded.ledger import VIEW, Views

Keys = NDArray[np.uint64]

OUTCOMES = ["clicks", "conversions", "micros"]


@dataclass
class Tally:
    """What one round of pairing found."""

    pairs: int = 0
    # Earlier views that found no row.
    missing: int = 0
    # Pairs whose outcomes differ, and those of them in which the row has lost a click.
    changed: int = 0
    unclicked: int = 0


class Pairing:
    def __init__(self, rows: Spool[Views], count: int, earlier: Iterable[Views]) -> None:
        self._rows, self._earlier = rows, earlier
        self.is_paired = np.zeros(count, np.bool_)
        # Rows, and the earlier view that each one is.
        self.pairs = Spool[tuple[Views, Views]]()

    def unpaired(self, rows: Views) -> Views:
        is_paired = self.is_paired[rows["row"]]
        return rows.compress(~is_paired)

    def pair(self, fields: list[str], among: Callable[[Views], Bools] | None = None) -> Tally:
        """Pairs what is still unpaired and agrees in these fields, one to one. `among` limits the earlier views."""
        tally, left = Tally(), Spool[Views]()
        unpaired = map(self.unpaired, self._rows)
        for rows, earlier in zip(_parts(unpaired, fields), _parts(self._earlier, fields), strict=True):
            earlier = _latest(earlier)
            if among:
                left.append(earlier[~among(earlier)])
                earlier = earlier[among(earlier)]
            keys = _ranked_keys(rows, fields), _ranked_keys(earlier, fields)
            _, ours, theirs = np.intersect1d(*keys, assume_unique=True, return_indices=True)
            left.append(np.delete(earlier, theirs))
            tally.missing += len(earlier) - len(theirs)
            self._add(rows[ours], earlier[theirs], tally)
        self._earlier = left
        return tally

    def _add(self, rows: Views, earlier: Views, tally: Tally) -> None:
        self.is_paired[rows["row"]] = True
        self.pairs.append((rows, earlier))
        tally.pairs += len(rows)
        tally.changed += int((rows[OUTCOMES] != earlier[OUTCOMES]).sum())
        tally.unclicked += int((rows["clicks"] < earlier["clicks"]).sum())


def _parts(blocks: Iterable[Views], fields: list[str]) -> Iterator[Views]:
    parts = HashParts(VIEW)
    for views in blocks:
        parts.add(views, _keys(views, fields))
    return iter(parts)


def _latest(views: Views) -> Views:
    """Without those that a later view amends."""
    return views[::-1][np.unique(_keys(views, ["source", "row"])[::-1], return_index=True)[1]]


def _ranked_keys(views: Views, fields: list[str]) -> Keys:
    """Views that agree in the fields are told apart by rank. The clicked come first, so that clicks pair up."""
    keys = _keys(views, fields)
    order = np.lexsort([*(views[outcome] for outcome in reversed(OUTCOMES)), keys])
    ordered = keys[order]
    keys[order] = _mixed(ordered, ordered.searchsorted(ordered, "right") - np.arange(len(keys)))
    return keys


def _keys(views: Views, fields: list[str]) -> Keys:
    keys = np.zeros(len(views), np.uint64)
    for field in fields:
        keys = _mixed(keys, views[field])
    return keys


def _mixed(keys: Keys, numbers: NDArray[np.integer]) -> Keys:
    """Hashes the numbers into the keys, with the multipliers of SplitMix64."""
    keys = keys ^ numbers.astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(multiplier)
    return keys ^ keys >> np.uint64(31)
