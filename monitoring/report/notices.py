"""Sentences that qualify a report's figures."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from monitoring.report.figures import ad, counted, listed, reward_text
from monitoring.report.findings import Outlier
from optimizer.counts.counts import Counts
from optimizer.experiments.experiment import Experiment, Reward
from optimizer.stats.lift import NoLift
from optimizer.stats.sample import FEW_HITS
from optimizer.stream.progress import describe_losses
from optimizer.stream.store import Gap


def notices_of(
    experiment: Experiment,
    counts: Counts,
    outliers: Sequence[Outlier],
    no_lift: NoLift | None,
    gaps: Sequence[Gap],
    counted_since: datetime | None,
) -> Iterator[str]:
    definition = experiment.definition
    if experiment.unsupported:
        yield f"This release cannot serve the experiment, though it counts its events: {experiment.unsupported}"
    if gaps:
        yield describe_losses(gaps)
    if counted_since:
        yield f"The counts are complete only since {counted_since:%Y-%m-%d %H:%M:%S} UTC."
    yield from _about_events(definition.reward, counts)
    if no_lift == "lopsided":
        yield (
            f"The holdout is lopsided: its share of the impressions is not the {definition.holdout * 100:g}% that is "
            "set. Some path probably drops one group's events, or sends the wrong `group`."
        )
    if outliers:
        yield (
            f"{listed([_outlier(outlier, definition.reward) for outlier in outliers])}. The totals are exact, "
            "but no single user or order decides the verdict."
        ).replace("one", "One", 1)


def _about_events(reward: Reward, counts: Counts) -> Iterator[str]:
    totals = counts.totals
    if too_old := counts.events["too_old"]:
        yield (
            f"{counted(too_old, 'event')} came too late to be told from copies, and did not count (`too_old`). "
            "If they are not copies, `adbandit rejected --resend --too-old` counts them."
        )
    if conflicting := counts.events["conflicting"]:
        yield (
            f"{counted(conflicting, 'second click')} brought another value than the first, and did not count: a view "
            'has one click. Send purchases as conversions, with "type": "conversion" and an `order`.'
        )
    if reward == "value" and totals.clicks.sum() + totals.conversions.sum() >= FEW_HITS and not totals.squares.any():
        yield (
            "The reward is value, but no click or conversion has brought any, so there is nothing to learn from. "
            'Send a `value` with them, or set reward = "click".'
        )


def _outlier(outlier: Outlier, reward: Reward) -> str:
    if outlier.excess < 0:
        return f"one user stands out, who saw {ad(outlier.arm)} very often and hardly responded"
    return f"one {outlier.cause} stands out, giving {ad(outlier.arm)} about {reward_text(reward, outlier.excess)} extra"
