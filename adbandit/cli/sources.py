"""`sources`: list, try out and remove the topics that are read as events."""

from typing import BinaryIO

import click

from adbandit.cli.experiments import document_in, operations
from adbandit.cli.output import json_option, print_json
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings
from optimizer.errors import AdbanditError


@click.group()
def sources() -> None:
    """Read events from topics that you already have. `apply` defines them."""


@sources.command("list")
@json_option
@server_options
def list_sources(as_json: bool, settings: Settings) -> None:
    """List the sources."""
    from adbandit.runtime.connect import connect
    from optimizer.experiments.definitions import table_of

    with connect(settings) as services:
        found = dict(sorted(services.fresh_catalog().sources.items()))
    if as_json:
        print_json({name: table_of(source) for name, source in found.items()})
    else:
        lines = [f"{name}: {each.type}s from {each.topic}, as {each.format}" for name, each in found.items()]
        click.echo("\n".join(lines) or "There are no sources. `adbandit apply` takes [sources.NAME] tables.")


@sources.command()
@click.argument("file", type=click.File("rb"))
@click.option("--records", type=click.IntRange(1), default=1000, show_default=True, help="How many to read.")
@json_option
@server_options
def test(file: BinaryIO, records: int, as_json: bool, settings: Settings) -> None:
    """Show how the sources in FILE would read their topics' latest records. Changes nothing."""
    from adbandit.runtime.connect import connect
    from monitoring.source_trial import describe, try_sources

    document = document_in(file)
    if not document.sources:
        raise AdbanditError("The file has no [sources.NAME] table.")
    with connect(settings) as services:
        trials = try_sources(services, document, records)
    if as_json:
        print_json(trials)
    else:
        click.echo("\n\n".join(map(describe, trials)))
    if failed := [trial.source for trial in trials if trial.records and not trial.events]:
        raise AdbanditError(f"No record would become an event of {', '.join(map(repr, failed))}.")


@sources.command()
@click.argument("name")
@server_options
def remove(name: str, settings: Settings) -> None:
    """Stop reading a source. What it brought stays counted."""
    with operations(settings) as operate:
        click.echo(operate.remove_source(name))
