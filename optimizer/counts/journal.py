"""Folds a journal's rows into the counts."""

from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from optimizer.counts.counts import Counts
from optimizer.counts.facts import MICROS, Facts
from optimizer.counts.rows import GROUP_BITS, ROW, Kind
from optimizer.experiments.experiment import Experiment


def in_window(delay_ms: Any, window_ms: int) -> Any:
    return (delay_ms >= -60_000) & (delay_ms <= window_ms)


def fold(counts: Counts, journal: bytes, experiment: Experiment) -> None:
    rows = np.frombuffer(journal, ROW)
    seen = np.bincount(rows["kind"], minlength=11).tolist()
    clicks = np.isin(rows["kind"], (Kind.CLICK, Kind.OVERDUE_CLICK))
    late = clicks & ~in_window(rows["clicked"] - rows["shown"], experiment.window_ms)
    counts.events.update(
        duplicate=seen[Kind.DUPLICATE],
        late=int(late.sum()),
        orphan=seen[Kind.ORPHAN],
        waiting=seen[Kind.WAITING] - seen[Kind.OVERDUE_CLICK] - seen[Kind.ORPHAN],
        rejected=seen[Kind.REJECTED],
    )
    decided = rows[rows["kind"] == Kind.DECIDED]
    since = 0 if counts.pending else int(np.flatnonzero(rows["kind"] == Kind.DECIDED).min(initial=len(rows)))
    answers = rows[since:][rows["kind"][since:] == Kind.IMPRESSION]
    rows = rows[np.isin(rows["kind"], (Kind.IMPRESSION, Kind.TOTALS)) | clicks & ~late]
    totals, shown = rows["kind"] == Kind.TOTALS, rows["kind"] == Kind.IMPRESSION
    clicked = np.where(totals, rows["clicked"], ~shown)
    facts = Facts.of(
        counts.columns_of(rows["arm"] >> GROUP_BITS),
        rows["shown"],
        group=rows["arm"] & 3,
        impressions=rows["count"] * (totals | shown),
        clicks=clicked,
        micros=rows["value"],
        squares=(rows["value"] / MICROS) ** 2 / np.maximum(clicked, 1),
        delay=np.where(totals | shown, np.nan, rows["clicked"] - rows["shown"]),
    )
    counts.add(facts, ZoneInfo(experiment.definition.timezone))
    arms = counts.columns_of(decided["arm"] >> GROUP_BITS)
    counts.pending.decided(arms, decided["shown"], decided["count"])
    counts.pending.shown(counts.columns_of(answers["arm"] >> GROUP_BITS), answers["count"])
