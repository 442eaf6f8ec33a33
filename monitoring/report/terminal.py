"""Reports as text on a terminal."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table

from monitoring.report import wording
from monitoring.report.arms import ArmReport
from monitoring.report.breakdown import Breakdown
from monitoring.report.figures import money, rate
from monitoring.report.listing import Listed
from monitoring.report.report import Report
from optimizer.events.messages import Rejection

BAR_WIDTH, LEAST_BAR_WIDTH = 24, 4
SHOWN_BYTES = 200


def printable(text: str) -> str:
    """A name must not be able to send the terminal commands."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_lines(console: Console, lines: Iterable[str | None]) -> None:
    for line in filter(None, lines):
        console.print(printable(line), soft_wrap=True)


def print_arms(console: Console, report: Report) -> None:
    arms = report.arms
    figures = {
        "Shown": [f"{arm.impressions:,}" for arm in arms],
        "Clicks": [f"{arm.clicks:,}" for arm in arms],
        "Click rate": [rate(arm.ctr) if arm.impressions else "-" for arm in arms],
    }
    if report.maximises == "conversion" or report.conversions:
        figures["Conversions"] = [f"{arm.conversions:,}" for arm in arms]
    if report.maximises == "value" or any(arm.value for arm in arms):
        figures["Value"] = [money(arm.value) for arm in arms]
    if report.policy != wording.LOGGED:
        figures["Serving now"] = [_serving(arm) for arm in arms]
    styles = ["bold" if arm.arm == report.best_arm else None for arm in arms]
    _print_figures(console, {"Ad": [arm.arm for arm in arms]}, figures, styles, [arm.impressions for arm in arms])


def print_report(console: Console, report: Report, earnings: Sequence[str] = ()) -> None:
    """`earnings` replaces the comparison with an even split, where the caller knows a better one."""
    about = filter(None, (report.file, wording.source(report), "archived" * report.archived))
    print_lines(console, [f"{report.experiment}: {', '.join(about)}"])
    print_arms(console, report)
    uncounted = ", ".join(f"{count:,} {outcome}" for outcome, count in report.events.items() if count)
    print_lines(
        console,
        [
            *(earnings or [wording.earnings(report)]),
            wording.lift(report),
            wording.verdict(report),
            *wording.race(report),
            *wording.visitors(report),
            wording.advice(report),
            f"Read but not counted: {uncounted}." if uncounted else None,
            wording.unclaimed(report),
            *report.notices,
        ],
    )


def print_breakdown(console: Console, found: Breakdown) -> None:
    print_lines(console, [f"{found.experiment}: by {found.by}{f', in {found.timezone}' * bool(found.timezone)}"])
    if found.rows:
        labels, arms, *measures = (list(column) for column in zip(*found.cells(), strict=True))
        shown, clicks, conversions, value = ([*column, sum(column)] for column in measures)
        figures = {
            "Shown": [f"{count:,}" for count in shown],
            "Clicks": [f"{count:,}" for count in clicks],
            "Click rate": [rate(hits / views) if views else "-" for hits, views in zip(clicks, shown, strict=True)],
            "Conversions": [f"{count:,}" for count in conversions],
            "Value": [money(amount) for amount in value],
        }
        names = {
            found.by: [*("(none)" if label is None else str(label) for label in labels), "Total"],
            "Ad": [*arms, ""],
        }
        _print_figures(console, names, figures, [*[None] * len(arms), "bold"])
    print_lines(console, [None if found.rows else "There are no counts to show.", *found.notices])


def _serving(arm: ArmReport) -> str:
    if arm.status == "fallback":
        return arm.status
    return wording.NOT_SERVED[arm.not_served] if arm.not_served else f"{arm.probability:.1%}"


def _print_figures(
    console: Console,
    names: Mapping[str, Sequence[str]],
    figures: Mapping[str, Sequence[str]],
    styles: Sequence[str | None],
    bars: Sequence[int] = (),
) -> None:
    """Where the terminal is narrow the bars go first, and then the figures continue in a second table."""
    names = {printable(header): [printable(name) for name in column] for header, column in names.items()}
    room = console.width - sum(min(_width(*column), console.width // 4) for column in names.items()) - 2
    tables: list[dict[str, Sequence[str]]] = [{}]
    for header, column in figures.items():
        if tables[-1] and sum(_width(*other) for other in tables[-1].items()) + _width(header, column) > room:
            tables.append({})
        tables[-1][header] = column
    spare = console.width - sum(_width(*column) for column in (*names.items(), *figures.items())) - 4
    block, width, most = "#" if console.options.ascii_only else "█", min(spare, BAR_WIDTH), max(bars, default=0) or 1
    drawn = [[block * -(-width * bar // most) for bar in bars]] if bars and width >= LEAST_BAR_WIDTH else []
    for some in tables:
        headers = [Column(header, overflow="fold") for header in names]
        table = _table(*headers, *(Column(no_wrap=True, style="cyan") for _ in drawn), *_right(some))
        for style, *cells in zip(styles, *names.values(), *drawn, *some.values(), strict=True):
            table.add_row(*cells, style=style)
        console.print(table)


def _width(header: str, cells: Sequence[str]) -> int:
    """With the gap to the next column."""
    return max(map(cell_len, (header, *cells))) + 2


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
