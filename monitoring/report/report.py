"""An experiment's report."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from msgspec import Struct

from optimizer.counts.counts import Counts
from optimizer.counts.evidence import Evidence, evidence_of
from optimizer.counts.replica import Replica
from optimizer.experiments.experiment import UNCLAIMED, Experiment, Reward
from optimizer.services import Services
from optimizer.serving.decide import serving_shares
from optimizer.stats.lift import Z_95, Lift, lift_over_holdout
from optimizer.stats.verdict import even_split_reward, likeliest_best, winner
from optimizer.stream.progress import describe_losses
from optimizer.stream.store import Gap


class ArmReport(Struct):
    """`share` is of all impressions so far, and `probability` the share being served now."""

    arm: str
    impressions: int
    clicks: int
    reward: float
    ctr: float
    share: float
    ctr_low: float
    ctr_high: float
    probability: float
    status: Literal["active", "paused", "retired", "fallback"]


class Report(Struct):
    experiment: str
    policy: str
    impressions: int
    clicks: int
    reward: float
    best_arm: str | None
    winner: str | None
    arms: list[ArmReport]
    events: dict[str, int]
    maximises: Reward
    archived: bool
    holdout: float
    # An estimate of what an even split over the ads running at each time would have earned.
    even_split_reward: float
    lift: Lift | None
    # Rejected records that name no known experiment.
    namespace_rejected: int
    # Set where Kafka's retention has cost records: the counts are complete from this time on.
    counted_since: datetime | None
    notices: list[str]


class Timeline(Struct):
    """Counts per time bucket, oldest first. Times are epoch milliseconds; arms follow the report's order."""

    starts: list[int]
    ends: list[int]
    impressions: list[list[float]]
    cumulative_reward: list[float]
    cumulative_even_split: list[float]


def fetch_report(services: Services, experiment: Experiment) -> tuple[Report, Timeline]:
    replica = Replica(services.store)
    replica.fetch([experiment, UNCLAIMED])
    gaps = services.store.offsets().lineage.gaps
    rejected = replica.counts(UNCLAIMED).uncounted["rejected"]
    return build_report(experiment, replica.counts(experiment), services.now_ms(), gaps, rejected)


def build_report(
    experiment: Experiment, counts: Counts, now_ms: int, gaps: Sequence[Gap] = (), namespace_rejected: int = 0
) -> tuple[Report, Timeline]:
    definition, history = experiment.definition, counts.history
    valued = definition.reward == "value"
    evidence = evidence_of(counts, definition.reward, now_ms)
    arms = arm_reports(experiment, counts, evidence, serving_shares(experiment, counts, now_ms))
    # An archived experiment serves nothing, but still has a best ad.
    contenders = np.array([arm.status == "active" for arm in arms])
    judged = (contenders & (evidence.impressions > 0)).any()
    won = winner(evidence, contenders) if judged else None
    best = likeliest_best(evidence, contenders) if judged and won is None else won
    even_split = even_split_reward(evidence, contenders).tolist() if len(history.starts) else []
    since = max((gap.resumed_at for gap in gaps if gap.cause == "expired"), default=None)
    counted_since = None if since is None else datetime.fromtimestamp(since // 1000, UTC)
    notices = [describe_losses(gaps)] if gaps else []
    if counted_since:
        notices.append(f"The counts are complete only since {counted_since:%Y-%m-%d %H:%M:%S} UTC.")
    report = Report(
        experiment=experiment.name,
        policy=definition.policy,
        impressions=sum(arm.impressions for arm in arms),
        clicks=sum(arm.clicks for arm in arms),
        reward=total_reward(arms),
        best_arm=None if best is None else arms[best].arm,
        winner=None if won is None else arms[won].arm,
        arms=arms,
        events=counts.uncounted,
        maximises=definition.reward,
        archived=experiment.archived,
        holdout=definition.holdout,
        even_split_reward=even_split[-1] if even_split else 0,
        lift=lift_over_holdout(counts, valued),
        namespace_rejected=namespace_rejected,
        counted_since=counted_since,
        notices=notices,
    )
    earned = (history.reward if valued else history.clicks).sum(-1).cumsum().tolist()
    return report, Timeline(
        history.starts.tolist(), history.ends.tolist(), history.impressions.tolist(), earned, even_split
    )


def arm_reports(
    experiment: Experiment, counts: Counts, evidence: Evidence, serving: dict[str, float]
) -> list[ArmReport]:
    # Counts outlive their names if the definitions topic is lost. Applying the file again restores them.
    names = (
        *experiment.arms,
        *(f"(unnamed {code:x})" for code in counts.codes[len(experiment.arms) :].tolist()),
    )
    impressions, clicks = (column.astype(np.int64).tolist() for column in (evidence.impressions, evidence.clicks))
    rewards = [round(reward, 6) for reward in evidence.reward.tolist()] if evidence.valued else clicks
    everything = max(sum(impressions), 1)
    return [
        ArmReport(
            name,
            shown,
            clicked,
            reward,
            clicked / max(shown, 1),
            shown / everything,
            *_wilson_interval(clicked, shown),
            serving.get(name, 0.0),
            experiment.status_of(name),
        )
        for name, shown, clicked, reward in zip(names, impressions, clicks, rewards, strict=True)
    ]


def total_reward(arms: Sequence[ArmReport]) -> float:
    return round(sum(arm.reward for arm in arms), 6)


def _wilson_interval(clicks: int, impressions: int) -> tuple[float, float]:
    weight = impressions + Z_95**2
    middle = (clicks + Z_95**2 / 2) / weight
    spread = Z_95 * math.sqrt(clicks * (impressions - clicks) / max(impressions, 1) + Z_95**2 / 4) / weight
    return max(middle - spread, 0.0) if clicks else 0.0, min(middle + spread, 1.0)
