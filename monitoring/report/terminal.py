"""Reports as text on a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from monitoring.report import wording
from monitoring.report.listing import Listed
from monitoring.report.report import Report
from optimizer.events.messages import Rejection

BAR_WIDTH = 24
SHOWN_BYTES = 200


def printable(text: str) -> str:
    """A name must not be able to send the terminal commands."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_lines(console: Console, lines: Iterable[str | None]) -> None:
    for line in filter(None, lines):
        console.print(printable(line), soft_wrap=True)


def print_arms(console: Console, report: Report) -> None:
    valued = report.maximises == "value"
    serving = report.policy != wording.LOGGED
    numbers = ["Shown", "Clicks", "Click rate", *["Value"] * valued, *["Serving now"] * serving]
    table = _table(Column("Ad", overflow="fold"), Column(no_wrap=True, style="cyan"), *_right(numbers))
    longest_name = min(max(len(arm.arm) for arm in report.arms), console.width // 3)
    width = min(max(console.width - longest_name - 11 * len(numbers), 4), BAR_WIDTH)
    most = max(arm.impressions for arm in report.arms) or 1
    block = "#" if console.options.ascii_only else "█"
    for arm in report.arms:
        table.add_row(
            printable(arm.arm),
            block * -(-width * arm.impressions // most),
            f"{arm.impressions:,}",
            f"{arm.clicks:,}",
            f"{arm.ctr:.2%}" if arm.impressions else "-",
            *[f"{arm.reward:,.2f}"] * valued,
            *[f"{arm.probability:.1%}" if arm.status == "active" else arm.status] * serving,
            style="bold" if arm.arm == report.best_arm else None,
        )
    console.print(table)


def print_report(console: Console, report: Report, earnings: Sequence[str] = ()) -> None:
    """`earnings` replaces the comparison with an even split, where the caller knows a better one."""
    print_lines(console, [f"{report.experiment}: {wording.source(report)}{', archived' * report.archived}"])
    print_arms(console, report)
    uncounted = ", ".join(f"{count:,} {outcome}" for outcome, count in report.events.items() if count)
    print_lines(
        console,
        [
            *(earnings or [wording.earnings(report)]),
            wording.lift(report),
            wording.verdict(report),
            wording.advice(report),
            f"Read but not counted: {uncounted}." if uncounted else None,
            wording.unclaimed(report),
            *report.notices,
        ],
    )


def print_listing(console: Console, listed: Sequence[Listed]) -> None:
    if not listed:
        console.print("There are no experiments yet. `adbandit apply FILE.toml` creates them.")
        return
    table = _table(Column("Experiment", overflow="fold"), "State", "Policy", "Reward", *_right(["Ads"]), "Paused")
    for entry in listed:
        state = "archived" if entry.archived else "running"
        cells = (
            entry.experiment,
            state,
            entry.policy,
            entry.reward,
            str(len(entry.arms)),
            ", ".join(entry.paused),
        )
        table.add_row(*map(printable, cells))
    console.print(table)


def print_rejections(console: Console, rejections: Sequence[Rejection]) -> None:
    for rejection in rejections:
        record = (rejection.record or b"")[:SHOWN_BYTES].decode(errors="backslashreplace")
        origin = f"{rejection.topic}[{rejection.partition}] offset {rejection.offset}"
        cut = "..." * (rejection.size > SHOWN_BYTES)
        print_lines(console, [f"{origin}: {rejection.reason}: {rejection.detail}", f"    {record}{cut}"])
    if not rejections:
        console.print("No record has been rejected.")


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def _right(headers: Iterable[str]) -> list[Column]:
    return [Column(header, justify="right", no_wrap=True) for header in headers]
