"""The verdict's findings about visitors, with the names that people gave to features, values and ads."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from monitoring.report.arms import ArmReport
from optimizer.counts.counts import Counts
from optimizer.events.contexts import value_code
from optimizer.experiments.experiment import Experiment
from optimizer.stats.outliers import Cause
from optimizer.stats.verdict import Effect, Verdict

# An outlier is worth a mention from this part of its ad's reward.
NOTABLE_PART = 0.1


class Feature(Struct):
    feature: str
    effect: Effect


class Audience(Struct):
    """Visitors with these values of features or, where `context` is empty, those who may see only `eligible`."""

    context: dict[str, str | None]
    eligible: list[str] | None
    best_arm: str
    impressions: int


class Outlier(Struct):
    """`excess` is the reward that the verdict leaves out. It is negative for a user who views and never clicks."""

    arm: str
    cause: Cause
    excess: float


def features_of(experiment: Experiment, verdict: Verdict) -> list[Feature]:
    places = enumerate(experiment.features)
    return [Feature(name, verdict.effects[place]) for place, name in places if name and place in verdict.effects]


def audiences_of(experiment: Experiment, counts: Counts, verdict: Verdict, arms: Sequence[str]) -> list[Audience]:
    places = {place for segment in verdict.segments for place in segment.codes}
    features = {place: name for place, name in enumerate(experiment.features) if name and place in places}
    texts = {
        (place, value_code(name, text)): text
        for place, name in features.items()
        for text in counts.cells.by_value(name).labels
        if text is not None
    }
    return [
        Audience(
            {features[place]: texts[place, code] or None for place, code in segment.codes.items()},
            None if segment.codes else [arms[arm] for arm in np.flatnonzero(segment.arms).tolist()],
            arms[segment.best],
            segment.impressions,
        )
        for segment in verdict.segments
        if texts.keys() >= segment.codes.items()
    ]


def outliers_of(verdict: Verdict, arms: Sequence[ArmReport]) -> list[Outlier]:
    notable = [stray for stray in verdict.strays if abs(stray.excess) > NOTABLE_PART * abs(arms[stray.arm].reward)]
    return [Outlier(arms[stray.arm].arm, stray.cause, round(stray.excess, 6)) for stray in notable]
