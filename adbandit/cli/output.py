"""Where commands print. Results go to standard output, everything else to standard error."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value and nothing else.")


def print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def notify(*messages: str) -> None:
    for message in messages:
        click.echo(message, err=True)


def console(stderr: bool = False) -> "Console":
    """Markup is off, so that an ad named `[red]` is printed as written."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def progress_bar() -> "Progress":
    """Draws only on a terminal, and leaves nothing behind."""
    from rich.progress import Progress

    errors = console(stderr=True)
    return Progress(console=errors, transient=True, disable=not errors.is_terminal)
