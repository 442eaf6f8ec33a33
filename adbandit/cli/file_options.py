"""The options of every command that reads a user's file."""

import shlex
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from adbandit.cli.server_options import on_command_line
from optimizer.errors import AdbanditError
from optimizer.limits import MAX_FEATURES
from producer.files.options import FileOptions, Unclear

COLUMNS = {
    "arm": "the ad",
    "click": "the click, or the count of clicks",
    "impressions": "the count of impressions",
    "time": "the time, or 'none'",
    "id": "the id of each ad view, or 'none'",
    "user": "who saw the ad, or 'none'",
    "value": "the clicks' value, or 'none'",
    "conversions": "the count of conversions, or 'none'",
    "slot": "the ad's place on the page, from 1, or 'none'",
    "probability": "the chance that the ad had of being shown, or 'none'",
    "test": "the test that a row of totals belongs to, or 'none'",
}


def _delimiter(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    text = "\t" if text in ("tab", r"\t") else text
    if text is not None and (len(text) != 1 or text in '"\r\n '):
        raise click.BadParameter("give one character such as ';', or 'tab'.")
    return text


def _names(context: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(filter(None, map(str.strip, ",".join(lists).split(",")))))
    if len(names) > MAX_FEATURES:
        raise click.BadParameter(f"give at most {MAX_FEATURES} columns.")
    return names


OPTIONS = [
    click.option("--shape", type=click.Choice(["matrix", "log", "totals"]), help="By default, the header decides."),
    *(click.option(f"--{role}-column", metavar="NAME", help=f"Holds {what}.") for role, what in COLUMNS.items()),
    click.option(
        "--context", metavar="COLUMN,…", multiple=True, callback=_names, help="Hold the visitor's features, or 'none'."
    ),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 7/10/2020."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The file's decimal mark."),
    click.option("--delimiter", metavar="CHAR", callback=_delimiter, help="What parts the cells, or 'tab'."),
    click.option("--encoding", metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252."),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read. [default: the first]"),
]


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as one keyword argument, `file_options`."""

    @wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> None:
        chosen = FileOptions(**{field.name: kwargs.pop(field.name) for field in fields(FileOptions)})
        try:
            command(*args, file_options=chosen, **kwargs)
        except Unclear as question:
            raise AdbanditError(f"{question}\nCheck the choices in this, and run it:\n  {_command(question)}") from None

    for option in reversed(OPTIONS):
        option(gathered)
    return gathered


def _command(question: Unclear) -> str:
    """The command as it was typed, with the likeliest answers added."""
    context = click.get_current_context()
    words = ["adbandit", context.info_name or ""]
    for parameter in context.command.params:
        name = parameter.name or ""
        value = question.choices.get(name, on_command_line(name))
        for one in value if isinstance(value, tuple) else [value] * (value is not None):
            # A Redis URL may hold a password.
            shown = "URL" if name == "redis" and "@" in str(one) else str(one)
            words += [*parameter.opts[:1] * isinstance(parameter, click.Option), *[shown] * (one is not True)]
    return shlex.join(words)
