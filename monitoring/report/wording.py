"""The report's conclusions as sentences, for the terminal and the page alike."""

from monitoring.report.report import Report
from optimizer.stats.lift import Lift

# The `policy` of a report on a replayed log, whose ads something else chose.
LOGGED = "logged"
UNCOUNTED = {
    "duplicate": "a copy of an event that was already counted",
    "late": "a click outside its impression's window",
    "orphan": "a click whose impression never came",
    "waiting": "a click whose impression has not come yet",
    "rejected": "a record that could not be used; `adbandit rejected` shows why",
}


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def amount(report: Report, reward: float) -> str:
    return f"{reward:,.2f} in value" if report.maximises == "value" else counted(reward, "click")


def change(ratio: float) -> str:
    """These are estimates, so only a small one gets a decimal."""
    return f"{ratio:+z,.{1 if abs(ratio) < 0.1 else 0}%}"


def source(report: Report) -> str:
    return "replayed from a log" if report.policy == LOGGED else f"policy {report.policy}"


def verdict(report: Report) -> str:
    name = report.winner or report.best_arm or ""
    ad = f"Ad {name}" if name.isdecimal() else name
    if report.winner is not None:
        return f"{ad} is the winner: the evidence that it is the best ad is conclusive."
    if not _active(report):
        return "No ad is in rotation."
    if report.best_arm is None:
        return "No ad in rotation has been shown yet." if report.impressions else "No ad has been shown yet."
    if _active(report) == 1:
        return f"{ad} is the only ad in rotation."
    if not report.clicks:
        return "No ad has been clicked yet, so none is ahead."
    if report.archived:
        return f"{ad} finished ahead, but it is not certain that it was the best ad."
    return f"{ad} is ahead, but it is not yet certain that it is the best ad."


def advice(report: Report) -> str | None:
    """What would settle the question sooner."""
    if report.winner is not None or report.best_arm is None or _active(report) < 2 or report.archived:
        return None
    if report.policy == LOGGED:
        return "What would settle it: a longer log, in which the ads run side by side."
    ways = ["more traffic"]
    if report.holdout < 0.1 and report.policy != "random":
        ways.append("a holdout of 10%, which keeps showing the ads that are behind")
    if _active(report) > 2 and report.clicks:
        ways.append("pausing ads that are clearly behind")
    return f"What would settle it sooner: {'; '.join(ways)}."


def earnings(report: Report) -> str:
    shown = counted(report.impressions, "logged impression" if report.policy == LOGGED else "impression")
    earned = f"{shown} earned {amount(report, report.reward)}"
    if not report.even_split_reward:
        return f"{earned}."
    gain = change(report.reward / report.even_split_reward - 1)
    return f"{earned}, against about {amount(report, report.even_split_reward)} for an even split ({gain})."


def lift(report: Report) -> str | None:
    found = report.lift
    if found is None:
        return None
    if found.estimate is None:
        return "There are too few clicks to compare with the holdout yet."
    return f"Lift over the holdout: {change(found.estimate)} ({lift_interval(found)})."


def lift_interval(found: Lift) -> str:
    assert found.low is not None
    assert found.high is not None
    return f"95% interval {change(found.low)} to {change(found.high)}"


def unclaimed(report: Report) -> str | None:
    if not report.namespace_rejected:
        return None
    return f"{counted(report.namespace_rejected, 'rejected record')} named no known experiment."


def _active(report: Report) -> int:
    return sum(arm.status == "active" for arm in report.arms)
