"""`apply`, `experiments`, `pause`, `resume` and `archive`."""

from pathlib import Path

import click

from adbandit.cli.output import console, json_option, print_json
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@server_options
def apply(file: Path, dry_run: bool, settings: Settings) -> None:
    """Create or update the experiments in a TOML file."""
    from adbandit.runtime.connect import connect
    from optimizer.experiments.apply import plan
    from optimizer.experiments.definitions import read_definitions
    from optimizer.stream.topics import ensure_topics, missing_topics

    definitions = read_definitions(file)
    with connect(settings) as services:
        catalog = services.fresh_catalog()
        changes, summary = plan(catalog, definitions)
        created = (missing_topics if dry_run else ensure_topics)(services.log, services.topics)
        if not dry_run:
            catalog.record(changes)
    for line in (*(f"topic {topic}: create" for topic in created), *summary):
        click.echo(line)
    click.echo("Dry run: nothing was changed." if dry_run else "Applied." if changes or created else "Nothing to do.")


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
    from adbandit.runtime.connect import connect
    from optimizer.experiments.switches import set_paused

    with connect(settings) as services:
        click.echo(set_paused(services.fresh_catalog(), experiment, arm, True))


@click.command()
@click.argument("experiment")
@click.argument("arm", required=False)
@server_options
def resume(experiment: str, arm: str | None, settings: Settings) -> None:
    """Put a paused ad back, or with no ARM reopen an archived experiment."""
    from adbandit.runtime.connect import connect
    from optimizer.experiments.switches import reopen, set_paused

    with connect(settings) as services:
        catalog = services.fresh_catalog()
        click.echo(reopen(catalog, experiment) if arm is None else set_paused(catalog, experiment, arm, False))


@click.command()
@click.argument("experiment")
@server_options
def archive(experiment: str, settings: Settings) -> None:
    """End an experiment. Its report stays."""
    from adbandit.runtime.connect import connect
    from optimizer.experiments.switches import close

    with connect(settings) as services:
        click.echo(close(services.fresh_catalog(), experiment))
