"""The events that a log's rows stand for. Each has a source and a seq, so it counts once however often it is sent."""

from collections.abc import Iterator
from itertools import compress, repeat

import numpy as np
from numpy.typing import NDArray

from optimizer.encoding import encode
from optimizer.events.messages import Click, Conversion, Impression, Totals
from producer.files import LogFile
from producer.recorded.plan import RowEvents, Target

# How a row is sent: under which of the sources, as which row of that source, and whether with the file's id.
ROUTE = np.dtype([("source", "<i2"), ("row", "<u4"), ("own_id", "?")])
NOT_SENT = -1


def log_events(file: LogFile, target: Target, sources: list[str], routes: NDArray[np.void]) -> Iterator[RowEvents]:
    name, now = target.experiment.name, target.now_ms
    for chunk in file.chunks(target.zone):
        part, routes = routes[: len(chunk.arms)], routes[len(chunk.arms) :]
        rows = zip(part.tolist(), *(column or repeat(None) for column in chunk), strict=False)
        for row in compress(rows, (part["source"] != NOT_SENT).tolist()):
            route, arm, clicked, view, ts, value, conversions, chance, group, audience, context, slot, sticky, user = (
                row
            )
            source, seq = sources[route[0]], 2 * route[1]
            shown = Impression(
                name,
                view if view and route[2] else f"{source}-{seq}",
                arm,
                chance,
                group,
                audience=audience,
                context=context or None,
                slot=slot,
                sticky=sticky,
                user=user,
                ts=ts or now,
                source=source,
                seq=seq,
            )
            events = [encode(shown)]
            if clicked or conversions:
                events += map(encode, _outcomes(shown, clicked, conversions or 0, value))
            yield events


def _outcomes(shown: Impression, clicked: bool, conversions: int, value: float | None) -> Iterator[object]:
    """The row's value goes with its first conversion, or else with its click. A negative one is a correction."""
    name, view, source, ts, seq = shown.experiment, shown.id, shown.source, shown.ts, shown.seq or 0
    earned = value and max(value, 0)
    if clicked:
        yield Click(view, name, None if conversions else earned, ts=ts, source=source, seq=seq + 1)
    for number in range(conversions):
        order = f"{source}-{seq}-{number}"
        yield Conversion(view, name, order, None if number else earned, ts=ts, source=f"{source}-{number}", seq=seq)
    if value and value < 0:
        yield Totals(name, shown.arm, 0, 0, value, 0, shown.context, True, ts=ts, source=f"{source}-refunds", seq=seq)
