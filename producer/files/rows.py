"""What a log and totals share: rows of parsed columns, kept on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import compress
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from optimizer.events.messages import Context
from producer.files.columns import FeatureColumn, Flags
from producer.files.layout import CONTEXT_PREFIX, Layout
from producer.files.parsed import ParsedFile
from producer.files.spool import Spool
from producer.files.table import Block
from producer.files.times import from_local

Texts = dict[str, list[str]]


@dataclass(frozen=True)
class Rows:
    """Columns by role. In `arrays` an arm is its index and a blank is NaN. In `texts` a blank is empty."""

    lines: NDArray[np.int64]
    arrays: dict[str, NDArray[Any]]
    # As JSON, which is much quicker to store than lists of strings.
    packed_texts: bytes

    @classmethod
    def of(cls, block: Block, arrays: dict[str, NDArray[Any]], texts: Texts) -> Self:
        return cls(line_numbers(block), arrays, msgspec.json.encode(texts))

    def __len__(self) -> int:
        return len(self.lines)

    def texts(self) -> Texts:
        return msgspec.json.decode(self.packed_texts, type=Texts)

    def only(self, keep: Flags) -> Rows:
        texts = {role: list(compress(cells, keep)) for role, cells in self.texts().items()}
        arrays = {role: cells[keep] for role, cells in self.arrays.items()}
        return Rows(self.lines[keep], arrays, msgspec.json.encode(texts))


def line_numbers(block: Block) -> NDArray[np.int64]:
    lines = block.lines
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)


def read_features(layout: Layout, block: Block) -> Texts:
    columns = layout.features.items()
    return {CONTEXT_PREFIX + feature: FeatureColumn(layout.table, index).read(block) for feature, index in columns}


def contexts_of(texts: Texts, features: tuple[str, ...]) -> list[Context] | None:
    """Each row's context, which leaves out the features that are blank."""
    if not features:
        return None
    rows = list(zip(*(texts[CONTEXT_PREFIX + feature] for feature in features), strict=True))
    distinct: dict[tuple[str, ...], Context] = {
        values: {feature: value for feature, value in zip(features, values, strict=True) if value}
        for values in set(rows)
    }
    return list(map(distinct.__getitem__, rows))


@dataclass(frozen=True, kw_only=True)
class RecordedFile(ParsedFile):
    """Events that have already happened."""

    # The roles of the columns that are not wholly blank.
    roles: frozenset[str]
    spool: Spool[Rows]
    # The `source` of its events: a digest of only the columns that every release reads.
    source: str
    # Whether its times name no zone. They are stored as if they were UTC.
    has_local_times: bool

    def parts(self, zone: tzinfo = UTC) -> Iterator[tuple[dict[str, NDArray[Any]], Texts]]:
        """Arrays and texts, a block of rows at a time. Times that name no zone are taken to be in `zone`."""
        for rows in self.spool:
            arrays = {role: cells for role, cells in rows.arrays.items() if role in self.roles}
            if self.has_local_times and zone is not UTC and "time" in arrays:
                arrays["time"] = from_local(arrays["time"], zone)
            yield arrays, rows.texts()

    def column(self, role: str) -> NDArray[Any]:
        """One of the numeric `roles` whole, in memory. The holdout group is 1."""
        return np.concatenate([rows.arrays[role] for rows in self.spool])
