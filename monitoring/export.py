"""An experiment's joined impressions and clicks as CSV, from what Kafka retains."""

import csv
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import IO, NamedTuple

from optimizer.counts.journal import in_window
from optimizer.counts.rows import MICROS, pack_event
from optimizer.errors import Unusable
from optimizer.events.admit import decode
from optimizer.events.messages import Click, Impression, Request
from optimizer.events.rejections import rejected_since
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.progress import Progress
from optimizer.stream.scan import scan


class Row(NamedTuple):
    """An impression, a click (no arm), an impression with its click, or totals (no id)."""

    id: str | None
    arrived: int
    ts: int
    arm: str | None
    impressions: int
    clicks: int
    value: float | None
    probability: float | None = None
    group: str | None = None


class Exported(NamedTuple):
    impressions: int
    clicks: int


_COLUMNS = ", ".join(f'"{field}"' for field in Row._fields)
_PLACES = ", ".join("?" * len(Row._fields))


def export_csv(services: Services, experiment: Experiment, file: IO[str], protect: Callable[[str], str]) -> Exported:
    """Covers the records that workers have learned, as the report does. `protect` keeps text from being a formula."""
    # A temporary database sorts on disk, so memory stays flat.
    with closing(sqlite3.connect("")) as database:
        database.execute(f"create table events ({_COLUMNS}, place)")
        database.execute("create unique index once on events (place) where place is not null")
        database.executemany(f"insert or ignore into events values ({_PLACES}, ?)", _events(services, experiment))
        by_id = map(Row._make, database.execute(f"select {_COLUMNS} from events order by id, arrived, rowid"))
        database.execute(f"create table joined ({_COLUMNS})")
        database.executemany(f"insert into joined values ({_PLACES})", _joined(by_id, experiment))
        impressions, clicks, has_totals = database.execute(
            "select total(impressions), total(clicks), total(id is null) from joined"
        ).fetchone()
        _write(map(Row._make, database.execute("select * from joined order by ts")), file, protect, bool(has_totals))
    return Exported(int(impressions), int(clicks))


def _events(services: Services, experiment: Experiment) -> Iterator[tuple[object, ...]]:
    """Each usable event as a row, and its place in the file that it was replayed from."""
    progress, now_ms = Progress.measure(services), services.now_ms()
    ends = (
        {p: min(progress.learned(p), end) for p, end in progress.ends.items()}
        if progress.stored.learned
        else progress.ends
    )
    rejected = rejected_since(services.log, services.topics.rejected, progress.starts)
    with closing(services.log.reader()) as reader:
        for partition, offsets, times, values in scan(reader, progress.starts, ends):
            for offset, arrived, value in zip(offsets, times, values, strict=True):
                with suppress(Unusable):
                    event = decode(value)
                    if (
                        isinstance(event, Request)
                        or event.experiment != experiment.name
                        or offset in rejected[partition]
                    ):
                        continue
                    pack_event(event, experiment, arrived, now_ms, needs_value=False)
                    ts = int(event.ts or arrived)
                    if isinstance(event, Impression):
                        row = Row(event.id, arrived, ts, event.arm, 1, 0, None, event.probability, event.group)
                    elif isinstance(event, Click):
                        row = Row(event.id, arrived, ts, None, 0, 1, event.value)
                    else:
                        row = Row(None, arrived, ts, event.arm, event.impressions, event.clicks, event.value)
                    yield *row, event.source and f"{event.seq} {event.source}"


def _joined(by_id: Iterable[Row], experiment: Experiment) -> Iterator[Row]:
    for view, rows in groupby(by_id, attrgetter("id")):
        if view is None:
            yield from rows
            continue
        for life in _lives(rows, experiment.horizon_ms):
            shown = next((row for row in life if row.impressions), None)
            clicked = next((row for row in life if row.clicks), None)
            if shown and clicked and in_window(clicked.ts - shown.ts, experiment.window_ms):
                yield shown._replace(clicks=1, value=clicked.value)
            elif shown:
                yield shown


def _lives(rows: Iterable[Row], horizon_ms: int) -> Iterator[list[Row]]:
    """An id that comes back after the horizon has been forgotten, and counts anew."""
    life: list[Row] = []
    for row in rows:
        if life and row.arrived - life[0].arrived > horizon_ms:
            yield life
            life = []
        life.append(row)
    yield life


def _write(rows: Iterable[Row], file: IO[str], protect: Callable[[str], str], has_totals: bool) -> None:
    writer = csv.writer(file)
    writer.writerow(["id", "time", "arm", "click", "value", "probability", "group", *["impressions"] * has_totals])
    for row in rows:
        time = datetime.fromtimestamp(row.ts / 1000, UTC).isoformat(timespec="milliseconds")
        value = None if row.value is None else round(row.value * MICROS) / MICROS
        cells = [protect(row.id or ""), time, protect(row.arm or ""), row.clicks, value, row.probability, row.group]
        writer.writerow([*cells, row.impressions] if has_totals else cells)


def mismatch(exported: Exported, impressions: int, clicks: int) -> str | None:
    """Says why an export differs from the report, if it does."""
    if exported == (impressions, clicks):
        return None
    return (
        f"The report has {impressions:,} impressions and {clicks:,} clicks. They differ while traffic flows, "
        "when no worker has read the events, and once Kafka's retention has removed some."
    )
