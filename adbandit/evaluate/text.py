"""An evaluation for the terminal."""

from rich.console import Group
from rich.table import Table
from rich.text import Text

from adbandit.evaluate.evaluation import UNEVEN, Evaluation, Result

MOST_ADS = 20
METHODS = {
    "replay": "The ads were shown evenly, so each policy is replayed along the log.",
    "weighting": "Each row is weighted by the inverse of its logged probability.",
}


def render(evaluation: Evaluation) -> Group:
    logged = f"As logged: {_amount(evaluation.logged, evaluation)} over {evaluation.impressions:,} impressions."
    if evaluation.method == "none":
        advice = "LogFile the chance that each ad had of being shown, and name it with --probability-column."
        return Group(Text(f"{logged}\nThis log can't support an estimate: {UNEVEN}. Nothing is ranked. {advice}"))
    results = sorted(evaluation.results, key=lambda result: (not result.reliable, result.rank or 0))
    hidden = {result.policy for result in [result for result in results if result.arm][MOST_ADS:]}
    shown = [result for result in results if result.policy not in hidden]
    return Group(
        Text(f"{logged}\n{METHODS[evaluation.method]}\n"),
        _table(shown, evaluation),
        Text("\n".join(["", *_remarks(shown, len(hidden))])),
    )


def _table(results: list[Result], evaluation: Evaluation) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("", justify="right")
    table.add_column("Policy", overflow="fold")
    for heading in ("Estimate", "95% interval", "Plain IPS", "Eff. samples"):
        table.add_column(heading, justify="right", no_wrap=True)
    marks = _reasons(results)
    for result in results:
        name = result.policy if result.policy.isprintable() else repr(result.policy)[1:-1]
        table.add_row(
            marks.get(result.reason or "", str(result.rank or "")),
            Text(name + (" *" if result.holdout_only else "")),
            _amount(result.snips, evaluation),
            f"{_amount(result.low, evaluation)} to {_amount(result.high, evaluation)}",
            _amount(result.ips, evaluation),
            f"{result.effective_samples:,.0f}",
            style=None if result.reliable else "dim",
        )
    return table


def _reasons(results: list[Result]) -> dict[str, str]:
    reasons = dict.fromkeys(result.reason for result in results if result.reason)
    return {reason: f"({chr(ord('a') + at)})" for at, reason in enumerate(reasons)}


def _remarks(results: list[Result], hidden: int) -> list[str]:
    remarks = [f"{mark} Not reliable: {reason}." for reason, mark in _reasons(results).items()]
    if any(result.holdout_only for result in results):
        remarks.append("* From the holdout's rows alone.")
    if hidden:
        remarks.append(f"{hidden:,} more fixed ads are in --json.")
    if not any(result.rank for result in results):
        if sum(result.reliable for result in results) > 1:
            remarks.append("The reliable estimates differ by no more than chance.")
        return [*remarks, "This log can't support a comparison, so nothing is ranked."]
    remarks.append("Where intervals overlap, the order may be chance.")
    if learned := [result.learned_from for result in results if result.learned_from and result.policy != "random"]:
        remarks.append(f"Policies learned from {max(learned):,} rows at most. Live, they learn from all.")
    return remarks


def _amount(amount: float | None, evaluation: Evaluation) -> str:
    if amount is None:
        return "-"
    return f"{amount:.2%}" if evaluation.reward != "value" else f"{amount:,.4f}"
