"""Where commands print. Results go to standard output, everything else to standard error."""

import logging
from typing import IO, TYPE_CHECKING, Any

import click

from adbandit.runtime.logs import current_log_format

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value and nothing else.")


class Failure(click.ClickException):
    """Ends a command. With `--log-format json`, its message is a line of the log."""

    def show(self, file: IO[Any] | None = None) -> None:
        if current_log_format() == "json":
            logging.error(self.message)
        else:
            super().show(file)


def print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def notify(*messages: str) -> None:
    for message in messages:
        if current_log_format() == "json":
            logging.info(message)
        else:
            click.echo(message, err=True)


def console(stderr: bool = False) -> Console:
    """Markup is off, so that an ad named `[red]` is printed as written."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def progress_bar() -> Progress:
    """Draws only on a terminal, and leaves nothing behind."""
    from rich.progress import Progress

    errors = console(stderr=True)
    return Progress(console=errors, transient=True, disable=not errors.is_terminal)
