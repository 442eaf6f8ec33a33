"""The commands that list and change experiments."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

import click

from adbandit.cli.output import console, json_option, print_json
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings

if TYPE_CHECKING:
    from optimizer.experiments.definitions import Document
    from optimizer.experiments.operations import Operations

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@contextmanager
def operations(settings: Settings) -> Iterator[Operations]:
    from adbandit.runtime.connect import connect
    from optimizer.experiments.operations import Operations

    with connect(settings) as services:
        yield Operations(services)


def document_in(file: BinaryIO) -> Document:
    from optimizer.experiments.definitions import read_document

    name = getattr(file, "name", "<stdin>")
    return read_document(file, "Standard input" if name == "<stdin>" else name)


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@server_options
def apply(file: BinaryIO, dry_run: bool, settings: Settings) -> None:
    """Create or update the experiments and sources in a TOML file. `-` reads standard input."""
    document = document_in(file)
    with operations(settings) as operate:
        summary, changed = operate.apply(document, dry_run)
    for line in summary:
        click.echo(line)
    click.echo("Dry run: nothing was changed." if dry_run else "Applied." if changed else "Nothing to do.")


@click.command()
@json_option
@server_options
def experiments(as_json: bool, settings: Settings) -> None:
    """List the experiments."""
    from adbandit.runtime.connect import connect
    from monitoring.report.listing import listing
    from monitoring.report.terminal import print_listing

    with connect(settings) as services:
        listed = listing(services.fresh_catalog().experiments.values())
    if as_json:
        print_json(listed)
    else:
        print_listing(console(), listed)


@click.command()
@click.argument("experiment")
@click.argument("arm")
@server_options
def pause(experiment: str, arm: str, settings: Settings) -> None:
    """Take an ad out of rotation."""
    with operations(settings) as operate:
        click.echo(operate.pause(experiment, arm).message)


@click.command()
@click.argument("experiment")
@click.argument("arm", required=False)
@server_options
def resume(experiment: str, arm: str | None, settings: Settings) -> None:
    """Put a paused ad back, or with no ARM reopen an archived experiment."""
    with operations(settings) as operate:
        click.echo(operate.resume(experiment, arm).message)


@click.command()
@click.argument("experiment")
@server_options
def archive(experiment: str, settings: Settings) -> None:
    """End an experiment. Its report stays."""
    with operations(settings) as operate:
        click.echo(operate.archive(experiment).message)


@click.command()
@click.argument("experiment")
@yes_option
@server_options
def reset(experiment: str, yes: bool, settings: Settings) -> None:
    """Erase an experiment's counts, and start it again from zero."""
    _erase(experiment, yes, settings, delete=False)


@click.command()
@click.argument("experiment")
@yes_option
@server_options
def delete(experiment: str, yes: bool, settings: Settings) -> None:
    """Erase an experiment and its counts."""
    _erase(experiment, yes, settings, delete=True)


def _erase(name: str, yes: bool, settings: Settings, delete: bool) -> None:
    from adbandit.runtime.connect import connect
    from optimizer.experiments.operations import Operations

    with connect(settings) as services:
        version = None
        if not yes and sys.stdin.isatty():
            # What the person agrees to erase must be what is erased.
            version = services.fresh_catalog().require(name).version
            what = f"Delete {name!r} and its counts" if delete else f"Erase the counts of {name!r}"
            click.confirm(f"{what}? This cannot be undone", abort=True, err=True)
        operate = Operations(services)
        click.echo((operate.delete if delete else operate.reset)(name, version).message)
