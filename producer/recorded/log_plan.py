"""What a log adds: its new rows, the clicks that came since an earlier export, and an interrupted run's rows."""

from collections.abc import Iterator

import numpy as np

from producer.files import LogFile
from producer.files.table import counted
from producer.recorded.ledger import Entry, Ledger, Views
from producer.recorded.log_events import NOT_SENT, ROUTE, log_events
from producer.recorded.log_views import LogViews
from producer.recorded.pairing import OUTCOMES
from producer.recorded.plan import Plan, Target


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
            numbers = rows["row"]
            rows["own_id"] = views.own_ids[numbers] & (rows["id"] != 0)
            yield pairing.unpaired(rows)
        yield from amended

    changed = sum(map(len, amended))
    return Plan(
        new_rows=int((~pairing.is_paired).sum()),
        changes=f"Added the later clicks or conversions of {counted(changed, 'row')}." if changed else "",
        entries=_late_outcomes(file, target, late),
        views=ledger_views(),
        events=log_events(file, target, sources, routes),
        rows_by_source={source: int((routes["source"] == at).sum()) for at, source in enumerate(sources)},
    )


def _late_outcomes(file: LogFile, target: Target, late: dict[int, list[int]]) -> Iterator[Entry]:
    """They go as totals, because workers may have forgotten the view's id by now."""
    start = 0
    for chunk in file.chunks(target.zone) if late else ():
        for at, arm in enumerate(chunk.arms):
            if gains := late.get(start + at):
                context, ts = chunk.contexts[at] if chunk.contexts else None, chunk.times[at] if chunk.times else None
                yield Entry(target.correction(start + at, arm, [0, *gains], context, ts))
        start += len(chunk.arms)
