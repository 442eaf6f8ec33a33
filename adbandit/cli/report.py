"""`report`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adbandit.cli.output import console, json_option, notify, print_json
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings

if TYPE_CHECKING:
    from monitoring.report.breakdown import Breakdown
    from monitoring.report.report import Report, Timeline

html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the report as a page.",
)
_DAY = click.DateTime(["%Y-%m-%d"])


def show_report(
    report: Report, timeline: Timeline, as_json: bool, html: Path | None, earnings: Sequence[str] = ()
) -> None:
    if as_json:
        print_json(report)
    else:
        from monitoring.report.terminal import print_report

        print_report(console(), report, earnings)
    if html:
        from monitoring.page import render_report

        html.write_text(render_report(report, timeline), encoding="utf-8")
        notify(f"Wrote {html}.")


def show_breakdown(found: Breakdown, as_json: bool, as_csv: bool) -> None:
    if as_json:
        print_json(found)
    elif as_csv:
        from producer.files.writing import write_rows

        write_rows(None, found.columns, found.cells())
        notify(*found.notices)
    else:
        from monitoring.report.terminal import print_breakdown

        print_breakdown(console(), found)


@click.command()
@click.argument("experiment")
@click.option("--by", metavar="day|slot|FEATURE", help="Show each ad's counts by day, by slot or by a feature.")
@click.option("--from", "first", type=_DAY, metavar="YYYY-MM-DD", help="The first day to show.")
@click.option("--to", "last", type=_DAY, metavar="YYYY-MM-DD", help="The last day to show.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the counts as CSV, by day unless --by says otherwise.")
@json_option
@html_option
@server_options
def report(
    experiment: str,
    by: str | None,
    first: datetime | None,
    last: datetime | None,
    as_csv: bool,
    as_json: bool,
    html: Path | None,
    settings: Settings,
) -> None:
    """Show an experiment's counts, best ad and lift."""
    from adbandit.runtime.connect import connect
    from monitoring.report.breakdown import breakdown
    from monitoring.report.report import fetch_report
    from monitoring.report.shortfall import shortfall_notices

    by = by or ("day" if first or last or as_csv else None)
    if as_csv and as_json:
        raise click.UsageError("Choose one of --csv and --json.")
    if by and html:
        raise click.UsageError("--html writes the whole report, so it cannot go with --by, --from, --to or --csv.")
    with connect(settings) as services:
        found, timeline = fetch_report(services, services.fresh_catalog().require(experiment))
        found.notices += shortfall_notices(services)
    if by is None:
        show_report(found, timeline, as_json, html)
        return
    rows = breakdown(timeline.experiment, timeline.counts, by, first and first.date(), last and last.date())
    rows.notices += found.notices
    show_breakdown(rows, as_json, as_csv)
