"""The options of every command that reads a user's file."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from producer.files import FileOptions

COLUMNS = {
    "arm": "the ad",
    "click": "the click, or the count of clicks",
    "impressions": "the count of impressions",
    "time": "the time, or 'none'",
    "id": "the id of each ad view, or 'none'",
    "value": "the clicks' value, or 'none'",
    "probability": "the chance that the ad had of being shown, or 'none'",
    "test": "the test that a row of totals belongs to, or 'none'",
}


def _delimiter(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    text = "\t" if text in ("tab", r"\t") else text
    if text is not None and (len(text) != 1 or text in '"\r\n '):
        raise click.BadParameter("give one character such as ';', or 'tab'.")
    return text


OPTIONS = [
    click.option("--shape", type=click.Choice(["matrix", "log", "totals"]), help="By default, the header decides."),
    *(click.option(f"--{role}-column", metavar="NAME", help=f"Holds {what}.") for role, what in COLUMNS.items()),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 7/10/2020."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The file's decimal mark."),
    click.option("--delimiter", metavar="CHAR", callback=_delimiter, help="What parts the cells, or 'tab'."),
    click.option("--encoding", metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252."),
]


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as one keyword argument, `file_options`."""

    @wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> None:
        chosen = FileOptions(**{field.name: kwargs.pop(field.name) for field in fields(FileOptions)})
        command(*args, file_options=chosen, **kwargs)

    for option in reversed(OPTIONS):
        option(gathered)
    return gathered
