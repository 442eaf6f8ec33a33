"""Each ad's line of the report."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from optimizer.counts.counts import Counts
from optimizer.experiments.experiment import Experiment
from optimizer.serving.schedule import Reason, why_not_served
from optimizer.stats.verdict import Standing

Z_95 = 1.959964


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
    conversions: int = 0
    value: float = 0
    not_served: Reason | None = None
    # None for an ad that is not in the contest.
    standing: Standing | None = None


def arm_names(experiment: Experiment, counts: Counts) -> list[str]:
    """For each column. Counts outlive their names if the definitions are lost, until the file is applied again."""
    return [*experiment.arms, *(f"(unnamed {code:x})" for code in counts.codes[len(experiment.arms) :].tolist())]


def arm_reports(experiment: Experiment, counts: Counts, serving: Mapping[str, float], now_ms: int) -> list[ArmReport]:
    totals, reward = counts.totals, experiment.definition.reward
    columns = (column.tolist() for column in (totals.impressions, totals.clicks, totals.conversions, totals.value))
    everything = max(int(totals.impressions.sum()), 1)
    return [
        ArmReport(
            name,
            shown,
            clicks,
            {"click": clicks, "conversion": conversions, "value": round(value, 6)}[reward],
            clicks / shown if shown > 0 else 0.0,
            shown / everything,
            *_wilson_interval(clicks, shown),
            serving.get(name, 0.0),
            experiment.status_of(name),
            conversions,
            round(value, 6),
            why_not_served(experiment, name, shown, now_ms),
        )
        for name, shown, clicks, conversions, value in zip(arm_names(experiment, counts), *columns, strict=True)
    ]


def total_reward(arms: Sequence[ArmReport]) -> float:
    return round(sum(arm.reward for arm in arms), 6)


def _wilson_interval(clicks: int, impressions: int) -> tuple[float, float]:
    # Imported totals can hold more clicks than impressions for a while.
    impressions = max(impressions, 0)
    clicks = min(max(clicks, 0), impressions)
    weight = impressions + Z_95**2
    middle = (clicks + Z_95**2 / 2) / weight
    spread = Z_95 * math.sqrt(clicks * (impressions - clicks) / max(impressions, 1) + Z_95**2 / 4) / weight
    return max(middle - spread, 0.0) if clicks else 0.0, min(middle + spread, 1.0)
