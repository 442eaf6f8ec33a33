"""`export`."""

from pathlib import Path

import click

from adbandit.cli.output import notify
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings


@click.command()
@click.argument("experiment")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv, .csv.gz, .xlsx, .jsonl or .parquet file. [default: CSV on standard output]",
)
@server_options
def export(experiment: str, output: Path | None, settings: Settings) -> None:
    """Write a row for each impression, with its click and conversions. Exits with 1 if some are missing."""
    from adbandit.runtime.connect import connect
    from adbandit.runtime.process import tune_interpreter
    from monitoring.export import export_of
    from optimizer.counts.replica import Replica
    from producer.files.writing import write_rows

    tune_interpreter()
    with connect(settings) as services:
        found, replica = services.fresh_catalog().require(experiment), Replica(services.store)
        # Read first, so that traffic which flows meanwhile can only add to the export.
        replica.fetch([found])
        with export_of(services, found) as exported:
            write_rows(output, exported.columns, exported.rows)
    notify(f"Exported {exported.impressions:,} impressions and {exported.clicks:,} clicks.")
    impressions, clicks, conversions = replica.counts(found).totals.sums[:3].sum(1).tolist()
    if exported.impressions < impressions or exported.clicks < clicks or exported.conversions < conversions:
        raise click.ClickException(
            f"The export is incomplete: the report has {impressions:,} impressions and {clicks:,} clicks, and Kafka no "
            f"longer holds them all. `adbandit report --by day` has the exact totals."
        )
