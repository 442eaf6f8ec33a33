"""`export`."""

from pathlib import Path

import click

from adbandit.cli.output import notify
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings


@click.command()
@click.argument("experiment")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]")
@server_options
def export(experiment: str, output: Path | None, settings: Settings) -> None:
    """Write an experiment's joined impressions and clicks as CSV."""
    from adbandit.runtime.connect import connect
    from monitoring.export import export_csv, mismatch
    from monitoring.report.report import fetch_report
    from producer.files.cells import protect

    with connect(settings) as services:
        found = services.fresh_catalog().require(experiment)
        report, _ = fetch_report(services, found)
        # Excel needs the byte order mark to read a file as UTF-8. Opened lazily, so a failure spares an older export.
        with click.open_file(output or "-", "w", encoding="utf-8-sig" if output else "utf-8", lazy=True) as file:
            exported = export_csv(services, found, file, protect)
    notify(f"Exported {exported.impressions:,} impressions and {exported.clicks:,} clicks.")
    if difference := mismatch(exported, report.impressions, report.clicks):
        notify(difference)
