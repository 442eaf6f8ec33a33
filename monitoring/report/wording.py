"""The report's conclusions as sentences, for the terminal and the page alike."""

import math
from collections import defaultdict

from monitoring.report.figures import MOST_NAMED, ad, ads, change, counted, listed, money, reward_text
from monitoring.report.findings import Audience
from monitoring.report.report import Report
from optimizer.stats.lift import Lift
from optimizer.stats.verdict import Standing

__all__ = ["change", "counted", "money"]

# The `policy` of a report on a replayed log, whose ads something else chose.
LOGGED = "logged"
UNCOUNTED = {
    "duplicate": "a copy of an event that was already counted",
    "late": "a click or conversion outside its impression's window",
    "orphan": "a click or conversion whose impression never came",
    "waiting": "a click or conversion whose impression has not come yet",
    "rejected": "a record that could not be used; `adbandit rejected` shows why",
    "too_old": "an event that came too late to be told from a copy",
}
NOT_SERVED = {
    "archived": "archived",
    "paused": "paused",
    "retired": "retired",
    "not_started": "not started",
    "ended": "ended",
    "budget_spent": "budget spent",
    "ahead_of_pace": "ahead of pace",
}
NO_LIFT = {
    "no_groups": "There is no lift, because no impression carries its decision's `group`.",
    "lopsided": "There is no lift, because the holdout is lopsided.",
    "too_few": "There are too few {hits} to compare with the holdout yet.",
}
# A larger bound on the loss tells a reader nothing.
MOST_LOST_WORTH_SAYING = 0.5


def amount(report: Report, reward: float) -> str:
    return reward_text(report.maximises, reward)


def source(report: Report) -> str:
    return "replayed from a log" if report.policy == LOGGED else f"policy {report.policy}"


def verdict(report: Report) -> str:
    leader = ad(report.winner or report.best_arm or "")
    best = "the best of the ads in rotation" if _has_stopped_ads(report) else "the best ad"
    if report.winner is not None:
        return f"{leader} is the winner: the evidence that it is {best} is conclusive."
    nothing = "been clicked" if report.maximises == "click" else "earned anything"
    unranked = "No ad can be ranked: no two were shown to the same audience, in the same slot, at the same time."
    has_rivals = _standing(report, "in_race") or _standing(report, "out_of_race")
    ahead = "is ahead of the ads that it can be compared with" if has_rivals else "has no ad to be compared with yet"
    sentences = {
        "no_ads": "No ad is in rotation.",
        "not_shown": "No ad in rotation has been shown yet." if report.impressions else "No ad has been shown yet.",
        "one_ad": f"{leader} is the only ad in rotation.",
        "no_reward": f"No ad{' in rotation' * bool(report.reward)} has {nothing} yet, so none is ahead.",
        "only_outliers": "No ad is ahead: all that was earned so far comes from single users or orders.",
        "depends_on_visitor": f"The best ad depends on the visitor. If all saw one ad, {leader} would earn the most.",
        "never_met": f"{leader} {ahead}." if leader else unranked,
    }
    if report.no_winner in sentences:
        return sentences[report.no_winner]
    if report.archived:
        return f"{leader} finished ahead, but it is not certain that it was {best}."
    return f"{leader} is ahead, but it is not yet certain that it is {best}."


def race(report: Report) -> list[str]:
    """What else can be said of the contest, and acted on before it has a winner."""
    sentences, leader = [], ad(report.best_arm or "")
    if report.ranked_since:
        since = f"{report.ranked_since:%Y-%m-%d %H:%M} UTC" if report.dated else "then"
        sentences.append(
            f"The order of the ads changed along the way, so they are ranked by the traffic since {since}."
        )
    if report.better_stopped:
        sentences.append(f"{ads(report.better_stopped)}, no longer in rotation, did better than {leader}.")
    if report.winner is not None or report.best_arm is None:
        return sentences
    if report.most_lost is not None and report.most_lost <= MOST_LOST_WORTH_SAYING:
        lost = f"{max(math.ceil(round(100 * report.most_lost, 6)), 1)}% of the best ad's {rewards(report)}"
        sentences.append(f"Keeping only {leader} would lose at most {lost}, with 95% probability.")
    if behind := _standing(report, "out_of_race"):
        sentences.append(f"Out of the race: {ads(behind)}.")
    if unranked := _standing(report, "unranked"):
        sentences.append(f"Not ranked, because never shown to the same visitors as the others: {ads(unranked)}.")
    return sentences


def advice(report: Report) -> str | None:
    """What would settle the question sooner."""
    if report.winner is not None or report.no_winner != "undecided" or report.archived:
        return None
    if report.policy == LOGGED:
        return "What would settle it: a longer log, in which the ads run side by side."
    ways = ["more traffic"]
    if report.holdout < 0.1 and report.policy != "random":
        ways.append("a holdout of 10%, which keeps showing the ads that are behind")
    if _standing(report, "out_of_race") and _standing(report, "in_race"):
        ways.append("pausing the ads that are out of the race")
    return f"What would settle it sooner: {'; '.join(ways)}."


def visitors(report: Report) -> list[str]:
    """Which features matter, and who prefers which ad."""
    effects = {
        "comparison": ("changes how the ads compare", "change how the ads compare"),
        "rate": ("changes only the overall rate", "change only the overall rate"),
        "none": ("has made no clear difference so far", "have made no clear difference so far"),
    }
    clauses = [
        f"{listed([f'`{name}`' for name in names])} {verbs[len(names) > 1]}"
        for effect, verbs in effects.items()
        if (names := [feature.feature for feature in report.features if feature.effect == effect])
    ]
    preferring = defaultdict[str, list[str]](list)
    for found in report.audiences:
        if found.eligible is None or found.best_arm != report.best_arm:
            lacks_leader = len(found.eligible or ()) > MOST_NAMED and report.best_arm not in (found.eligible or ())
            kind = f"who may not see {ad(report.best_arm or '')}" if lacks_leader else audience(found)
            preferring[found.best_arm] += [kind] * (kind not in preferring[found.best_arm])
    sentences = [f"{ad(arm)} does best for visitors {', or '.join(kinds)}." for arm, kinds in preferring.items()]
    return [f"Features: {'; '.join(clauses)}."] * bool(clauses) + sentences


def audience(found: Audience) -> str:
    """Follows the word "visitors"."""
    if found.eligible is not None:
        return f"who may see only {ads(found.eligible)}"
    values = [f"no {name}" if value is None else f"{name} = {value}" for name, value in found.context.items()]
    return f"with {' and '.join(values)}"


def earnings(report: Report) -> str:
    shown = counted(report.impressions, "logged impression" if report.policy == LOGGED else "impression")
    earned = f"{shown} earned {amount(report, report.reward)}"
    if not report.even_split_reward:
        return f"{earned}. {no_gain(report)}" if report.no_gain == "never_met" else f"{earned}."
    gain = change(report.reward / report.even_split_reward - 1)
    return f"{earned}, against about {amount(report, report.even_split_reward)} for an even split ({gain})."


def no_gain(report: Report) -> str:
    """Why there is no `even_split_reward`."""
    if report.no_gain == "never_met":
        return "What an even split would have earned is unknown, because some ads never ran side by side."
    return f"There are too few {_hits(report)} to compare with an even split yet."


def lift(report: Report) -> str | None:
    """The lift, or why there is none. None without a holdout."""
    if report.lift is not None and report.lift.estimate is not None:
        return f"Lift over the holdout: {change(report.lift.estimate)} ({lift_interval(report.lift)})."
    return NO_LIFT.get(report.no_lift or "", "").format(hits=_hits(report)) or None


def lift_interval(found: Lift) -> str:
    assert found.low is not None
    assert found.high is not None
    return f"95% interval {change(found.low)} to {change(found.high)}"


def unclaimed(report: Report) -> str | None:
    """About the whole namespace."""
    rejected, skipped = report.namespace_rejected, report.namespace_skipped
    sentences = (
        rejected and f"{counted(rejected, 'rejected record')} named no known experiment.",
        skipped and f"Sources skipped {counted(skipped, 'record')} that their filters drop or no experiment owns.",
    )
    return " ".join(sentence for sentence in sentences if sentence) or None


def _standing(report: Report, standing: Standing) -> list[str]:
    return [arm.arm for arm in report.arms if arm.standing == standing]


def _has_stopped_ads(report: Report) -> bool:
    return any(arm.status in ("paused", "retired") and arm.impressions for arm in report.arms)


def rewards(report: Report) -> str:
    return "value" if report.maximises == "value" else f"{report.maximises}s"


def _hits(report: Report) -> str:
    if report.maximises == "value":
        return "conversions" if report.conversions else "clicks"
    return rewards(report)
