"""What a log adds: its new rows, the clicks that came since an earlier export, and an interrupted run's rows."""

from collections.abc import Iterator
from itertools import compress, repeat
from typing import Any

import numpy as np

from optimizer.counts.facts import MICROS
from optimizer.encoding import encode
from optimizer.events.messages import Click, Conversion, Impression, Totals
from producer.files import LogFile
from producer.files.table import counted
from producer.recorded.ledger import Entry, Ledger, Views
from producer.recorded.log_views import LogViews
from producer.recorded.pairing import OUTCOMES
from producer.recorded.plan import Plan, RowEvents, Target

# How a row is sent: under which of the plan's sources, as which row of it, and whether with the file's id.
ROUTE = np.dtype([("source", "<i2"), ("row", "<u4"), ("own_id", "?")])
NOT_SENT = -1


def plan_log(file: LogFile, target: Target, ledger: Ledger, resumed: bool) -> Plan:
    views = LogViews(file, target, ledger)
    pairing = views.paired(resumed)
    sources = list(dict.fromkeys([target.source, *(one.source for one in ledger.unfinished)]))
    routes = np.zeros(file.rows, ROUTE)
    routes["row"], routes["own_id"] = np.arange(file.rows, dtype=np.uint32), views.own_ids
    amended: list[Views] = []
    late: dict[int, list[int]] = {}
    for rows, earlier in pairing.pairs:
        route = np.empty(len(rows), ROUTE)
        route["source"], route["row"], route["own_id"] = NOT_SENT, earlier["row"], earlier["own_id"]
        # Any row of an interrupted import may be missing. Sent again with its first source and seq, it counts once.
        for one in ledger.unfinished:
            route["source"][earlier["source"] == int(one.source, 16)] = sources.index(one.source)
        routes[rows["row"]] = route
        gains = np.column_stack([rows[outcome].astype(np.int64) - earlier[outcome] for outcome in OUTCOMES])
        gains *= [True, "conversions" in file.roles, "value" in file.roles]
        # An older export lacks the clicks that came after it, so only gains count.
        gained = (gains[:, :2] >= 0).all(1) & gains[:, :2].any(1)
        amended.append(earlier[gained])
        for outcome, gain in zip(OUTCOMES, gains[gained].T, strict=True):
            amended[-1][outcome] = amended[-1][outcome] + gain
        gained &= route["source"] == NOT_SENT
        late |= zip(rows["row"][gained].tolist(), gains[gained].tolist(), strict=True)

    def ledger_views() -> Iterator[Views]:
        for rows in views.rows:
            rows["own_id"] = views.own_ids[rows["row"]] & (rows["id"] != 0)
            yield rows[~pairing.is_paired[rows["row"]]]
        yield from amended

    changed = sum(map(len, amended))
    return Plan(
        new_rows=int((~pairing.is_paired).sum()),
        changes=f"Added the later clicks or conversions of {counted(changed, 'row')}." if changed else "",
        entries=_late_outcomes(file, target, late),
        views=ledger_views(),
        events=_events(file, target, sources, routes),
        rows_by_source={source: int((routes["source"] == at).sum()) for at, source in enumerate(sources)},
    )


def _late_outcomes(file: LogFile, target: Target, late: dict[int, list[int]]) -> Iterator[Entry]:
    """They go as totals, because workers may have forgotten the view's id by now."""
    start = 0
    for chunk in file.chunks(target.zone) if late else ():
        for row in filter(late.__contains__, range(start, start + len(chunk.arms))):
            clicks, conversions, micros = late[row]
            context, ts = (column and column[row - start] for column in (chunk.contexts, chunk.times))
            figures: tuple[Any, ...] = 0, clicks, micros / MICROS, conversions, context or None
            totals = Totals(target.experiment.name, chunk.arms[row - start], *figures, ts=ts or target.now_ms)  # type: ignore[arg-type]
            yield Entry(target.correction(row, totals))
        start += len(chunk.arms)


def _events(file: LogFile, target: Target, sources: list[str], routes: Views) -> Iterator[RowEvents]:
    name, now, start = target.experiment.name, target.now_ms, 0
    for chunk in file.chunks(target.zone):
        part = routes[start : start + len(chunk.arms)]
        start += len(part)
        columns = (column or repeat(None) for column in chunk)
        rows = compress(zip(part.tolist(), *columns, strict=False), (part["source"] != NOT_SENT).tolist())
        for (
            route,
            arm,
            clicked,
            view,
            ts,
            value,
            conversions,
            chance,
            group,
            audience,
            context,
            slot,
            sticky,
            user,
        ) in rows:
            source, seq, ts = sources[route[0]], 2 * route[1], ts or now
            view = view if view and route[2] else f"{source}-{seq}"
            shown = Impression(
                name, view, arm, chance, group, None, audience, context or None, slot, sticky, None, user,
                ts=ts, source=source, seq=seq,
            )  # fmt: skip
            yield (
                [encode(shown), *_outcomes(shown, clicked, conversions, value)]
                if clicked or conversions
                else [encode(shown)]
            )


def _outcomes(shown: Impression, clicked: bool, conversions: int | None, value: float | None) -> RowEvents:
    """The row's value goes with its first conversion, or else with its click. A negative one is a correction."""
    name, view, source, ts, seq = shown.experiment, shown.id, shown.source, shown.ts, shown.seq or 0
    earned = value and max(value, 0)
    events: list[Click | Conversion | Totals] = []
    if clicked:
        events.append(Click(view, name, None if conversions else earned, ts=ts, source=source, seq=seq + 1))
    for number in range(conversions or 0):
        order = f"{source}-{number}"
        events.append(
            Conversion(view, name, f"{order}-{seq}", None if number else earned, ts=ts, source=order, seq=seq)
        )
    if value and value < 0:
        refund = Totals(
            name, shown.arm, 0, 0, value, 0, shown.context, True, ts=ts, source=f"{source}-refunds", seq=seq
        )
        events.append(refund)
    return list(map(encode, events))
