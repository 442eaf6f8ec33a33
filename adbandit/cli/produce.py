"""`produce`."""

import math
from pathlib import Path
from typing import Any, Literal

import click

from adbandit.cli.file_options import file_options
from adbandit.cli.output import notify, progress_bar
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings
from producer.files import FileOptions


class _Positive(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(0.001, 1e9)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        # A range lets NaN through.
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number.", param, ctx)
        return float(number)


file_argument = click.argument("file", required=False, type=click.Path(path_type=Path))
in_flight_option = click.option(
    "--in-flight",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Visitors who may await a decision at once. [default: 1 for UCB, otherwise 50]",
)


@click.command()
@file_argument
@click.option("--experiment", required=True, help="Created from the file if it is missing.")
@in_flight_option
@click.option("--rate", type=_Positive(), metavar="R", help="At most this many rows a second.")
@click.option("--generate", is_flag=True, help="In place of a file, send generated visitors until stopped.")
@click.option(
    "--timeout",
    type=_Positive(),
    default=20,
    show_default=True,
    metavar="S",
    help="Seconds to wait for a decision.",
)
@click.option(
    "--overlap",
    type=click.Choice(["replace", "add"]),
    help="Whether rows like those of an earlier file are the same traffic or more. By default the rows decide.",
)
@file_options
@server_options
def produce(
    file: Path | None,
    experiment: str,
    in_flight: int | None,
    rate: float | None,
    generate: bool,
    timeout: float,
    overlap: Literal["replace", "add"] | None,
    file_options: FileOptions,
    settings: Settings,
) -> None:
    """Replay a file onto Kafka: an outcome matrix, a log or totals."""
    if generate == (file is not None):
        raise click.UsageError("Give either a CSV file or --generate.")
    from adbandit.runtime.connect import connect
    from adbandit.runtime.process import tune_interpreter
    from producer.replay import Replay
    from producer.target import find_or_create

    tune_interpreter()
    replay = Replay.open(file, file_options)
    notify(replay.description, *replay.notices)
    with connect(settings) as services:
        found, created = find_or_create(services, experiment, {"arms": replay.arms, "context": replay.features})
        if created:
            notify(
                f"Created experiment {experiment!r} with {len(replay.arms)} arms and policy {found.definition.policy}."
            )
        if replay.file_name and (absent := [name for name in found.definition.context if name not in replay.features]):
            notify(f"These rows count as having no {' and no '.join(absent)}. If the file has that, pass --context.")
        sending = replay.send(services, found, in_flight, rate, timeout, overlap)
        with progress_bar() as bar:
            task = bar.add_task("Sending", total=sending.rows)
            for done in sending:
                bar.update(task, completed=done)
    click.echo(sending.summary)
