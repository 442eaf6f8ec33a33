"""An experiment's report."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec import Struct

from monitoring.report.arms import ArmReport, arm_reports, total_reward
from monitoring.report.findings import Audience, Feature, Outlier, audiences_of, features_of, outliers_of
from monitoring.report.notices import notices_of
from optimizer.arrays import Floats
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import evidence_of
from optimizer.counts.replica import Replica
from optimizer.experiments.experiment import UNCLAIMED, Experiment, Reward
from optimizer.services import Services
from optimizer.serving.decider import serving_shares
from optimizer.stats.lift import Lift, NoLift, lift_over_holdout
from optimizer.stats.verdict import NoGain, NoWinner, Verdict, judge
from optimizer.stream.store import Gap

__all__ = ["ArmReport", "Report", "Timeline", "build_report", "fetch_report"]


class Report(Struct):
    """docs/report.md describes each field."""

    experiment: str
    policy: str
    impressions: int
    clicks: int
    conversions: int
    value: float
    reward: float
    best_arm: str | None
    winner: str | None
    no_winner: NoWinner | None
    most_lost: float | None
    better_stopped: list[str]
    ranked_since: datetime | None
    arms: list[ArmReport]
    features: list[Feature]
    audiences: list[Audience]
    outliers: list[Outlier]
    events: dict[str, int]
    maximises: Reward
    archived: bool
    holdout: float
    even_split_reward: float | None
    no_gain: NoGain | None
    lift: Lift | None
    no_lift: NoLift | None
    # These two are the namespace's, and the same in every report.
    namespace_rejected: int
    namespace_skipped: int
    counted_since: datetime | None
    notices: list[str]
    # For a replayed file: its name, and whether its rows had times.
    file: str | None = None
    dated: bool = True


class Timeline(Struct):
    """Counts per time bucket, oldest first. Times are epoch milliseconds; arms follow the report's order."""

    starts: list[int]
    ends: list[int]
    impressions: list[list[float]]
    cumulative_reward: list[float]
    # Empty where the report has no even split.
    cumulative_even_split: list[float]
    # What the report was made from, for the tables by day, slot and feature.
    experiment: Experiment
    counts: Counts


def fetch_report(services: Services, experiment: Experiment) -> tuple[Report, Timeline]:
    replica = Replica(services.store)
    replica.fetch([experiment, UNCLAIMED])
    gaps, unclaimed = services.store.offsets().lineage.gaps, replica.counts(UNCLAIMED).events
    return build_report(experiment, replica.counts(experiment), services.now_ms(), gaps, unclaimed)


def build_report(
    experiment: Experiment, counts: Counts, now_ms: int, gaps: Sequence[Gap] = (), unclaimed: Counter[str] | None = None
) -> tuple[Report, Timeline]:
    definition, history, unclaimed = experiment.definition, counts.history, unclaimed or Counter()

    arms = arm_reports(experiment, counts, serving_shares(experiment, counts, now_ms), now_ms)
    names, evidence = [arm.arm for arm in arms], evidence_of(counts, definition.reward, now_ms)
    compared = np.array([arm.status != "fallback" for arm in arms])
    # An ad stays in the contest after its flight or budget, and so do those of an archived experiment.
    contenders = [arm.status == "active" and (arm.impressions > 0 or not _cannot_run(arm)) for arm in arms]
    verdict = judge(counts, evidence, np.array(contenders), compared)
    for column, standing in verdict.standings.items():
        arms[column].standing = standing
    earned = {"click": history.clicks, "conversion": history.conversions, "value": history.reward}[definition.reward]
    even_split = _even_split(counts, verdict, earned @ compared, earned.sum(1))
    lift, no_lift = lift_over_holdout(experiment, counts)
    outliers = outliers_of(verdict, arms)
    counted_since = _time(max((gap.resumed_at for gap in gaps if gap.cause == "expired"), default=None))
    report = Report(
        experiment=experiment.name,
        policy=definition.policy,
        impressions=sum(arm.impressions for arm in arms),
        clicks=sum(arm.clicks for arm in arms),
        conversions=sum(arm.conversions for arm in arms),
        value=round(sum(arm.value for arm in arms), 6),
        reward=total_reward(arms),
        best_arm=None if verdict.best is None else names[verdict.best],
        winner=None if verdict.winner is None else names[verdict.winner],
        no_winner=verdict.no_winner,
        most_lost=verdict.most_lost,
        better_stopped=[names[column] for column in verdict.better],
        ranked_since=_time(verdict.since and int(counts.comparisons.starts[verdict.since])),
        arms=arms,
        features=features_of(experiment, verdict),
        audiences=audiences_of(experiment, counts, verdict, names),
        outliers=outliers,
        events=counts.uncounted,
        maximises=definition.reward,
        archived=experiment.archived,
        holdout=definition.holdout,
        even_split_reward=even_split[-1] if even_split else None,
        no_gain=verdict.no_gain,
        lift=lift,
        no_lift=no_lift,
        namespace_rejected=unclaimed["rejected"],
        namespace_skipped=unclaimed["skipped"],
        counted_since=counted_since,
        notices=list(notices_of(experiment, counts, outliers, no_lift, gaps, counted_since)),
    )
    starts, ends, shown = (series.tolist() for series in (history.starts, history.ends, history.impressions))
    return report, Timeline(starts, ends, shown, earned.sum(1).cumsum().tolist(), even_split, experiment, counts)


def _cannot_run(arm: ArmReport) -> bool:
    return arm.not_served in ("not_started", "ended", "budget_spent")


def _even_split(counts: Counts, verdict: Verdict, contested: Floats, earned: Floats) -> list[float]:
    """Cumulative, for each bucket of the history. What the fallback earned is the same either way."""
    if verdict.even_split is None:
        return []
    real, even = np.pad(verdict.even_split.cumsum(1), ((0, 0), (1, 0))) / verdict.even_split[0].sum()
    # The verdict's periods are not the history's buckets, so they are matched by how much of the reward had come.
    evenly = np.interp(contested.cumsum() / (contested.sum() or 1), real, even) * contested.sum()
    cumulative: list[float] = (evenly + (earned - contested).cumsum()).tolist()
    return cumulative


def _time(epoch_ms: int | None) -> datetime | None:
    return None if epoch_ms is None else datetime.fromtimestamp(epoch_ms // 1000, UTC)
