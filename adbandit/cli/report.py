"""`report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adbandit.cli.output import console, json_option, notify, print_json
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings

if TYPE_CHECKING:
    from monitoring.report.report import Report, Timeline

html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the report as a page.",
)


def show_report(
    report: "Report", timeline: "Timeline", as_json: bool, html: Path | None, earnings: Sequence[str] = ()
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


@click.command()
@click.argument("experiment")
@json_option
@html_option
@server_options
def report(experiment: str, as_json: bool, html: Path | None, settings: Settings) -> None:
    """Show an experiment's counts, best ad and lift."""
    from adbandit.runtime.connect import connect
    from monitoring.report.report import fetch_report
    from monitoring.report.shortfall import shortfall_notices

    with connect(settings) as services:
        found, timeline = fetch_report(services, services.fresh_catalog().require(experiment))
        found.notices += shortfall_notices(services)
    show_report(found, timeline, as_json, html)
