"""A log: a row per impression, with the ad that was shown and whether it was clicked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from optimizer.events.messages import Group
from producer.files.footer import without_footer
from producer.files.layout import Layout
from producer.files.log_rows import LogParser, Rows, line_numbers
from producer.files.parsed import Digest, ParsedFile, check_size, optional_list
from producer.files.repeats import Repeats, without_copies
from producer.files.spool import Spool
from producer.files.table import counted


class LogChunk(NamedTuple):
    """None stands for a column that the file lacks, or for a blank cell. Only clicks have a value."""

    arms: list[str]
    clicks: list[bool]
    ids: list[str | None] | None
    times: list[int | None] | None
    values: list[float | None] | None
    probabilities: list[float | None] | None
    groups: list[Group | None] | None


@dataclass(frozen=True, kw_only=True)
class LogFile(ParsedFile):
    roles: frozenset[str]
    spool: Spool[Rows]

    def chunks(self) -> Iterator[LogChunk]:
        names = np.array(self.arms, object)
        groups = np.array(["bandit", "holdout", None], object)
        for rows in self.spool:
            arrays = {role: cells for role, cells in rows.arrays.items() if role in self.roles}
            if "value" in arrays:
                arrays["value"] = np.where(arrays["click"], np.nan_to_num(arrays["value"]), np.nan)
            yield LogChunk(
                names[arrays["arm"]].tolist(),
                arrays["click"].tolist(),
                [id or None for id in rows.ids()] if "id" in self.roles else None,
                optional_list(arrays["time"], int) if "time" in arrays else None,
                optional_list(arrays["value"], float) if "value" in arrays else None,
                optional_list(arrays["probability"], float) if "probability" in arrays else None,
                groups[np.nan_to_num(arrays["group"], nan=2).astype(int)].tolist() if "group" in arrays else None,
            )

    def column(self, role: str) -> NDArray[Any]:
        """One of `roles` whole, in memory. An arm is its index, a blank is NaN and the holdout group is 1."""
        return np.concatenate([rows.arrays[role] for rows in self.spool])


def read_log(layout: Layout) -> LogFile:
    parser, repeats, digest, spool = LogParser(layout), Repeats(), Digest(), Spool[Rows]()
    count = 0
    for block in without_footer(layout.table, parser.notices, parser.sums_the_rest):
        if block := parser.single_impressions(block):
            ids = parser.ids.read(block) if parser.ids else []
            rows = Rows(line_numbers(block), parser.arrays(block), msgspec.json.encode(ids))
            count += len(block)
            check_size(count)
            repeats.add(ids)
            digest.add({**rows.arrays, "id": ids})
            spool.append(rows)
    if len(suspects := repeats.suspects()):
        unique = without_copies(spool, suspects, layout.name(parser.roles["id"]), parser.notices)
        count, digest, spool = 0, Digest(), Spool[Rows]()
        for rows in unique:
            count += len(rows.lines)
            digest.add({**rows.arrays, "id": rows.ids()})
            spool.append(rows)
    arms = tuple(parser.arm.arms.codes)
    used = {role: index for role, index in parser.roles.items() if role in digest.filled}
    blank_values = parser.blank_values.sentences() if "value" in used else []
    return LogFile(
        arms=arms,
        rows=count,
        description=f"Read a log of {counted(count, 'impression')}: {layout.described(used)}.",
        notices=parser.notices.sentences() + blank_values + parser.arm.arms.notices(),
        digest=digest.hex(arms),
        has_value="value" in used,
        roles=frozenset(used),
        spool=spool,
    )
