"""A totals file's figures for an ad and a period replace those sent before, since platforms restate them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count, repeat
from operator import add, itemgetter, sub

import numpy as np

from optimizer.counts.facts import MICROS
from optimizer.events.messages import Context, Totals
from producer.files import TotalsFile
from producer.files.table import counted, quoted
from producer.files.times import DAY_MS
from producer.recorded.ledger import Entry, Subject
from producer.recorded.plan import Plan, Target, cannot_tell

# Impressions, clicks, conversions, and value in millionths.
Figures = tuple[int, ...]
NOTHING = (0, 0, 0, 0)
# A row with no date might be about any time.
ALWAYS = (-(2**62), 2**62)


def plan_totals(file: TotalsFile, target: Target, sent: Iterable[Entry]) -> Plan:
    before, times = _sums(() if target.overlap == "add" else sent)
    now, _ = _sums(_entries(file, target) if before else ())
    given = [True, True, "conversions" in file.roles, "value" in file.roles]
    periods = _Periods(now, file.features)
    corrections: list[Entry] = []
    for subject, old in before.items():
        if subject in now:
            new = tuple(figure if has else kept for figure, kept, has in zip(now[subject], old, given, strict=True))
        else:
            new = NOTHING if periods.touch(subject) else old
        if new == old:
            continue
        if not target.overlap and (reason := periods.doubt(subject)):
            raise cannot_tell(target, reason, "replace")
        context: Context = {feature: value for feature, value in subject.context if value}
        totals = target.correction(
            len(corrections), subject.arm, map(sub, new, old, strict=True), context, times[subject]
        )
        corrections.append(Entry(totals, subject))

    def new_entries() -> Iterator[Entry]:
        return (entry for entry in _entries(file, target) if entry.subject not in before)

    restated = f"Replaced the earlier figures of {counted(len(corrections), 'row')}." if corrections else ""
    return Plan(sum(1 for _ in new_entries()) if before else file.rows, restated, chain(new_entries(), corrections))


def _entries(file: TotalsFile, target: Target) -> Iterator[Entry]:
    name, numbers, periods = target.experiment.name, count(), _periods_of_rows(file)
    for chunk in file.chunks(target.zone):
        optional = (column or repeat(None) for column in (chunk.values, chunk.conversions, chunk.contexts, chunk.times))
        for arm, impressions, clicks, value, conversions, context, ts, seq, (start, end) in zip(
            chunk.arms, chunk.impressions, chunk.clicks, *optional, numbers, periods, strict=False
        ):
            totals = Totals(name, arm, impressions, clicks, value, conversions or 0, context or None)
            totals.ts, totals.source, totals.seq = ts or target.now_ms, target.source, seq
            values = tuple((feature, context.get(feature, "")) for feature in sorted(file.features))
            yield Entry(totals, Subject(arm, start, end, values))


def _periods_of_rows(file: TotalsFile) -> Iterator[tuple[int, int]]:
    """A row covers a day if no row has a time of day, and otherwise an instant. A 'Reporting ends' extends it."""
    length = 1 if "time" in file.roles and np.nan_to_num(file.column("time") % DAY_MS).any() else DAY_MS
    for arrays, _ in file.parts():
        starts = arrays.get("time", np.full(len(arrays["arm"]), np.nan))
        ends = np.fmax(starts, arrays.get("end", starts)) + length
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            yield ALWAYS if np.isnan(start) else (int(start), int(end))


def _sums(entries: Iterable[Entry]) -> tuple[dict[Subject, Figures], dict[Subject, float | None]]:
    """Each subject's figures, and the time that they were counted at."""
    sums: dict[Subject, Figures] = {}
    times: dict[Subject, float | None] = {}
    for entry in entries:
        if subject := entry.subject:
            totals = entry.totals
            figures = totals.impressions, totals.clicks, totals.conversions, round((totals.value or 0) * MICROS)
            sums[subject] = tuple(map(add, sums.get(subject, NOTHING), figures, strict=True))
            times.setdefault(subject, totals.ts)
    return sums, times


class _Periods:
    """The stretches of time that a file covers, for each ad and for each ad in each context."""

    def __init__(self, subjects: Iterable[Subject], features: tuple[str, ...]) -> None:
        self._features = sorted(features)
        self._spans: dict[object, list[list[int]]] = defaultdict(list)
        for subject in sorted(subjects, key=lambda subject: subject.start):
            for spans in (self._spans[subject.arm], self._spans[subject.arm, subject.context]):
                if spans and subject.start <= spans[-1][1]:
                    spans[-1][1] = max(spans[-1][1], subject.end)
                else:
                    spans.append([subject.start, subject.end])

    def touch(self, subject: Subject) -> list[int] | None:
        """The last stretch that overlaps the subject's period."""
        # A file that is split by the same features says nothing of the values that it lacks.
        same_split = [feature for feature, _ in subject.context] == self._features
        spans = self._spans[(subject.arm, subject.context) if same_split else subject.arm]
        at = bisect_right(spans, subject.end - 1, key=itemgetter(0))
        return spans[at - 1] if at and spans[at - 1][1] > subject.start else None

    def doubt(self, subject: Subject) -> str | None:
        """Why the file may not be a restatement of these earlier figures."""
        start, end = self.touch(subject) or ALWAYS
        if ALWAYS[0] in (start, subject.start):
            return f"{quoted(subject.arm)} has other figures there, and one of the files has no dates"
        if not start <= subject.start <= subject.end <= end:
            return f"it covers only part of a period for which {quoted(subject.arm)} has figures"
        return None
