"""Sends what a log or a totals file recorded. Each record is numbered within its file, to count only once."""

from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice, repeat

from optimizer.encoding import encode
from optimizer.errors import AdbanditError, Unavailable
from optimizer.events.messages import Click, Impression, Totals
from optimizer.services import Services
from optimizer.stream.topic_writer import TopicWriter
from producer.files import LogFile, TotalsFile
from producer.pace import Pace

ROWS_PER_FLUSH = 40_000


def send_recorded(services: Services, experiment: str, file: LogFile | TotalsFile, rate: float | None) -> Iterator[int]:
    """Yields the rows acknowledged so far."""
    rows = _log_rows(experiment, file) if isinstance(file, LogFile) else _totals_rows(experiment, file)
    pace, sent = Pace(rate), 0
    with closing(services.log.writer()) as writer:
        topic = TopicWriter(services.log, writer, services.topics.events[0])
        while sent < file.rows and (some := list(islice(rows, pace.allow(ROWS_PER_FLUSH)))):
            try:
                # By whole rows, so that a click never gets ahead of its impression.
                for half in (some[: len(some) // 2], some[len(some) // 2 :]):
                    topic.send([value for row in half for value in row])
                writer.flush()
            except Unavailable as error:
                raise AdbanditError(
                    f"{error}. {sent:,} of {file.rows:,} rows were delivered. "
                    "Run the same command again: no row counts twice."
                ) from None
            sent += len(some)
            yield sent


def _log_rows(experiment: str, file: LogFile) -> Iterator[tuple[bytes, ...]]:
    source, numbers = file.digest, count(0, 2)
    has_own_ids = not _are_row_numbers(next(file.chunks()).ids)
    for chunk in file.chunks():
        optional = (chunk.ids if has_own_ids else None, chunk.times, chunk.values, chunk.probabilities, chunk.groups)
        columns = (repeat(None) if column is None else column for column in optional)
        for arm, clicked, view, ts, value, probability, group, seq in zip(
            chunk.arms, chunk.clicks, *columns, numbers, strict=False
        ):
            view = view or f"{source}-{seq}"
            shown = encode(Impression(experiment, view, arm, probability, group, ts=ts, source=source, seq=seq))
            if clicked:
                yield shown, encode(Click(view, experiment, value, ts=ts, source=source, seq=seq + 1))
            else:
                yield (shown,)


def _are_row_numbers(ids: list[str | None] | None) -> bool:
    """Those name nothing outside their file: the next file's rows would be taken for copies."""
    return any(ids == [str(number) for number in range(first, first + len(ids))] for first in (0, 1)) if ids else False


def _totals_rows(experiment: str, file: TotalsFile) -> Iterator[tuple[bytes, ...]]:
    numbers = count()
    for chunk in file.chunks():
        columns = (
            chunk.arms,
            chunk.impressions,
            chunk.clicks,
            chunk.values or repeat(None),
            chunk.times or repeat(None),
        )
        for arm, impressions, clicks, value, ts, seq in zip(*columns, numbers, strict=False):
            yield (encode(Totals(experiment, arm, impressions, clicks, value, ts=ts, source=file.digest, seq=seq)),)
