"""An experiment's impressions with their clicks and conversions, from what Kafka retains.

The records go through the workers' own join, in a draft state that is deleted afterwards.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from optimizer.counts.facts import MICROS
from optimizer.counts.journal import Journal, is_late, read_journal, shown_at
from optimizer.counts.rows import GROUP_BITS, Kind
from optimizer.events.contexts import value_text
from optimizer.events.messages import Context, Impression
from optimizer.events.visitors import audience_field, signature
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.store import Store
from optimizer.worker.batch import Batch
from optimizer.worker.learner import Learner
from optimizer.worker.replay import learn_up_to, replay_cursors

# Each column's type and SQL. Those after the first seven are written only where some row has them.
_COLUMNS: dict[str, tuple[type, str]] = {
    "id": (str, "id"),
    "time": (str, "strftime('%Y-%m-%dT%H:%M:%f+00:00', shown / 1000.0, 'unixepoch')"),
    "arm": (str, "arm"),
    "click": (int, "coalesce(clicks, 0)"),
    "value": (float, f"nullif(micros, 0) / {MICROS}.0"),
    "probability": (float, "probability"),
    "group": (str, "served_by"),
    "conversions": (int, "coalesce(conversions, 0)"),
    "slot": (int, "slot"),
    "sticky": (int, "sticky"),
    "audience": (str, "audience"),
    "impressions": (int, "impressions"),
}
_ALWAYS = 7
# After each statement, SQLite waits for the thread that reads ahead. A statement takes at most 32,766 values.
_ROWS_AT_ONCE = 1000


class Export(NamedTuple):
    columns: dict[str, type]
    rows: Iterator[tuple[Any, ...]]
    impressions: int
    clicks: int
    conversions: int


@contextmanager
def export_of(services: Services, experiment: Experiment) -> Iterator[Export]:
    """Covers the records that workers have learned, as the report does. The rows last until the block ends."""
    # A temporary database sorts on disk, so memory stays flat.
    with closing(sqlite3.connect("")) as database:
        tables = _Tables(database, experiment)
        for batch, journal in _joined(services, experiment):
            tables.add(batch, journal)
        yield tables.export()


def _joined(services: Services, experiment: Experiment) -> Iterator[tuple[Batch, Journal]]:
    live = services.progress()
    ends = {p: min(live.learned(p), end) for p, end in live.ends.items()} if live.stored.learned else live.ends
    draft = services.store.draft()
    try:
        draft.register(live.starts)
        stored, learner = draft.offsets(), Learner(services, draft, None)
        learner.start(replay_cursors(services, live, stored.learned), stored)
        for batch in learn_up_to(services, learner, ends, only=experiment):
            yield batch, _take_journal(draft, experiment.token)
    finally:
        draft.tidy()


def _take_journal(draft: Store, token: str) -> Journal:
    tails = (draft.read({token: ()}) or {}).get(token, [])
    for shard, tail in enumerate(tails):
        if tail:
            draft.compact(shard, token, tail.bookmark, b"")
    return read_journal(b"".join(tail.frames for tail in tails if tail))


class _Tables:
    """A view and its outcomes meet by the id's digest and the view's time. Totals get a made-up negative time."""

    def __init__(self, database: sqlite3.Connection, experiment: Experiment) -> None:
        self._database, self._experiment = database, experiment
        self._features = experiment.definition.context
        self._arms = {code: arm for arm, code in experiment.codes.items()}
        self._totals = 0
        names = "digest, shown, id, arm, probability, served_by, slot, sticky, audience, impressions"
        database.execute(f"create table views ({names}{''.join(f', f{n}' for n in range(len(self._features)))})")
        database.execute(
            "create table outcomes (digest, shown, clicks, conversions, micros, primary key (digest, shown))"
        )

    def add(self, batch: Batch, journal: Journal) -> None:
        rows, kinds = journal.rows, journal.rows["amounts"]["kind"]
        self._add_views(batch, Counter(rows["amounts"]["id"][kinds == Kind.COPY].view(np.int64).tolist()))
        rows = rows[np.isin(kinds, (Kind.CLICK, Kind.CONVERSION, Kind.TOTALS)) & ~is_late(rows, self._experiment)]
        amounts, times = rows["amounts"], shown_at(rows)
        digests = amounts["id"].astype(np.int64)
        for place in np.flatnonzero(amounts["kind"] == Kind.TOTALS).tolist():
            digests[place] = self._totals = self._totals + 1
            arm = self._arms.get(int(rows["view"]["arm"][place]) >> GROUP_BITS)
            context: Context = dict(
                journal.names[code] for code in rows["view"]["cell"]["context"][place].tolist() if code
            )
            head = self._totals, int(times[place]), None, arm, *[None] * 5, int(amounts["impressions"][place])
            self._insert([(*head, *self._values(context))])
        self._database.executemany(
            "insert into outcomes values (?, ?, ?, ?, ?) on conflict do update set clicks = clicks + excluded.clicks, "
            "conversions = conversions + excluded.conversions, micros = micros + excluded.micros",
            np.column_stack((digests, times, amounts["clicks"], amounts["conversions"], amounts["micros"])).tolist(),
        )

    def export(self) -> Export:
        joined = "from views left join outcomes using (digest, shown)"
        used, sums = (
            "count(slot), count(sticky), count(audience)",
            "total(impressions), total(clicks), total(conversions)",
        )
        slots, sticky, audiences, *totals = self._database.execute(f"select {used}, {sums} {joined}").fetchone()
        impressions, clicks, conversions = map(int, totals)
        present = [True] * _ALWAYS + [conversions, slots, sticky, audiences, self._totals]
        columns = {name: column for (name, column), has in zip(_COLUMNS.items(), present, strict=True) if has}
        columns |= {f"context.{feature}": (str, f"f{number}") for number, feature in enumerate(self._features)}
        rows = self._database.execute(f"select {', '.join(sql for _, sql in columns.values())} {joined} order by shown")
        return Export({name: kind for name, (kind, _) in columns.items()}, rows, impressions, clicks, conversions)

    def _add_views(self, batch: Batch, copies: Counter[int]) -> None:
        origins, views = batch.packed.impressions.origins, []
        # Backwards, because the first of several copies is the one that counts.
        for place, digest in zip(
            origins["event"][::-1].tolist(), origins["id"][::-1].view(np.int64).tolist(), strict=True
        ):
            if copies and copies[digest]:
                copies[digest] -= 1
                continue
            view = batch.events[place]
            assert isinstance(view, Impression)
            audience = view.audience or (
                view.eligible and audience_field(signature(self._experiment, view.eligible), None)
            )
            row = digest, int(view.ts or 0), view.id, view.arm, view.probability, view.group, view.slot
            views.append((*row, view.sticky or None, audience or None, 1, *self._values(view.context)))
        self._insert(views[::-1])

    def _values(self, context: Context | None) -> list[str]:
        return [value_text((context or {}).get(feature)) for feature in self._features] if self._features else []

    def _insert(self, views: list[tuple[Any, ...]]) -> None:
        for first in range(0, len(views), _ROWS_AT_ONCE):
            rows = views[first : first + _ROWS_AT_ONCE]
            places = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
            self._database.execute(f"insert into views values {places}", list(chain.from_iterable(rows)))
