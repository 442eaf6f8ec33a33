"""A log: a row per impression, with the ad that was shown and whether it was clicked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np

from optimizer.events.messages import Context, Group
from producer.files.footer import without_footer
from producer.files.layout import Layout
from producer.files.log_parser import LogParser
from producer.files.parsed import Digest, check_size, optional_list
from producer.files.repeats import Repeats, without_copies
from producer.files.rows import RecordedFile, Rows, contexts_of
from producer.files.spool import Spool
from producer.files.table import counted

SOURCE_ROLES = {"arm", "click", "id", "time", "value", "probability", "group"}


class LogChunk(NamedTuple):
    """None stands for a column that the file lacks, or for a blank cell. Only clicks and conversions have a value."""

    arms: list[str]
    clicks: list[bool]
    ids: list[str | None] | None
    times: list[int | None] | None
    values: list[float | None] | None
    conversions: list[int | None] | None
    probabilities: list[float | None] | None
    groups: list[Group | None] | None
    audiences: list[str | None] | None
    contexts: list[Context] | None
    slots: list[int | None] | None
    sticky: list[bool | None] | None
    users: list[str | None] | None


@dataclass(frozen=True, kw_only=True)
class LogFile(RecordedFile):
    def chunks(self, zone: tzinfo = UTC) -> Iterator[LogChunk]:
        names = np.array(self.arms, object)
        groups = np.array(["bandit", "holdout", None], object)
        for arrays, texts in self.parts(zone):
            if "value" in arrays:
                earned = arrays["click"] | (arrays.get("conversions", 0) > 0)
                arrays["value"] = np.where(earned, np.nan_to_num(arrays["value"]), np.nan)
            words = {role: [cell or None for cell in texts[role]] for role in self.roles & texts.keys()}
            yield LogChunk(
                names[arrays["arm"]].tolist(),
                arrays["click"].tolist(),
                words.get("id"),
                optional_list(arrays.get("time"), int),
                optional_list(arrays.get("value"), float),
                optional_list(arrays.get("conversions"), int),
                optional_list(arrays.get("probability"), float),
                groups[np.nan_to_num(arrays["group"], nan=2).astype(int)].tolist() if "group" in arrays else None,
                words.get("audience"),
                contexts_of(texts, self.features),
                optional_list(arrays.get("slot"), int),
                optional_list(arrays.get("sticky"), bool),
                words.get("user"),
            )


def read_log(layout: Layout) -> LogFile:
    parser, repeats = LogParser(layout), Repeats()
    blocks = map(parser.single_impressions, without_footer(layout.table, parser.notices, parser.sums_the_rest))
    count, digest, spool = _stored(map(parser.rows, filter(None, blocks)), repeats)
    if len(suspects := repeats.suspects()):
        unique = without_copies(spool, suspects, layout.name(parser.roles["id"]), parser.notices)
        count, digest, spool = _stored(unique, Repeats())
    arms = tuple(parser.arm.arms.codes)
    used = {role: index for role, index in parser.roles.items() if role in digest.filled}
    blank_values = parser.blank_values.sentences() if "value" in used else []
    return LogFile(
        arms=arms,
        features=tuple(layout.features),
        rows=count,
        description=f"Read a log of {counted(count, 'impression')}: {layout.described(used)}.",
        notices=parser.notices.sentences() + blank_values + parser.arm.notices(),
        digest=digest.hex(arms),
        source=digest.hex(arms, SOURCE_ROLES),
        has_value="value" in used,
        has_local_times=parser.time is not None and parser.time.is_local(layout.sample),
        roles=frozenset(used),
        spool=spool,
    )


def _stored(blocks: Iterable[Rows], repeats: Repeats) -> tuple[int, Digest, Spool[Rows]]:
    count, digest, spool = 0, Digest(), Spool[Rows]()
    for rows in blocks:
        count += len(rows)
        check_size(count)
        texts = rows.texts()
        repeats.add(texts.get("id", []))
        digest.add({**rows.arrays, **texts})
        spool.append(rows)
    return count, digest, spool
