"""The report's conclusions as sentences, for the terminal and the page alike."""

from monitoring.report import Report

UNCOUNTED = {
    "duplicate": "a copy of an event that was already counted",
    "late": "a click outside its impression's window",
    "orphan": "a click whose impression never came",
    "waiting": "a click whose impression has not come yet",
    "rejected": "a record that could not be used; `adbandit rejected` shows why",
}


def amount(report: Report, reward: float) -> str:
    return f"{reward:,.2f} in value" if report.maximises == "value" else f"{reward:,.0f} clicks"


def verdict(report: Report) -> str:
    if report.winner is not None:
        return f"{report.winner} is the winner: the evidence that it is the best ad is conclusive."
    if report.best_arm is None:
        return "No ad in rotation has been shown yet."
    if sum(arm.status == "active" for arm in report.arms) == 1:
        return f"{report.best_arm} is the only ad in rotation."
    if not report.clicks:
        return "No ad has been clicked yet, so none is ahead."
    return f"{report.best_arm} is ahead, but it is not yet certain that it is the best ad."


def advice(report: Report) -> str | None:
    """What would settle the question sooner."""
    active = sum(arm.status == "active" for arm in report.arms)
    if report.winner is not None or report.best_arm is None or active < 2 or report.archived:
        return None
    ways = ["more traffic"]
    if report.holdout < 0.1:
        ways.append("a holdout of 10%, which keeps showing the ads that are behind")
    if active > 2:
        ways.append("pausing ads that are clearly behind")
    return f"What would settle it sooner: {'; '.join(ways)}."


def earnings(report: Report) -> str:
    earned = f"{report.impressions:,} impressions earned {amount(report, report.reward)}"
    if not report.even_split_reward:
        return f"{earned}."
    gain = report.reward / report.even_split_reward - 1
    return f"{earned}, against about {amount(report, report.even_split_reward)} for an even split ({gain:+.0%})."


def lift(report: Report) -> str | None:
    found = report.lift
    if found is None:
        return None
    if found.estimate is None:
        return "There are too few clicks to compare with the holdout yet."
    return f"Lift over the holdout: {found.estimate:+.1%} (95% interval {found.low:+.1%} to {found.high:+.1%})."
