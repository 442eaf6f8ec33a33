"""`adbandit evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from adbandit.cli.file_options import file_options
from adbandit.cli.output import console, json_option, notify, print_json
from producer.files import FileOptions

if TYPE_CHECKING:
    from optimizer.experiments.experiment import Reward


@click.command()
@click.argument("log", type=click.Path(path_type=Path))
@click.option("--policy", "policies", metavar="P,Q", multiple=True, help="By default, all but greedy.")
@click.option(
    "--reward",
    type=click.Choice(["click", "conversion", "value"]),
    default="click",
    show_default=True,
    help="What to estimate, per impression.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For the policies' random choices.")
@json_option
@file_options
def evaluate(
    log: Path, policies: tuple[str, ...], reward: Reward, seed: int, as_json: bool, file_options: FileOptions
) -> None:
    """Estimate from a log what each policy and each ad would have earned."""
    from adbandit.evaluate.evaluation import evaluate_file

    names = ",".join(policies).replace(",", " ").split()
    evaluation = evaluate_file(log, file_options, names, reward, seed)
    notify(evaluation.description, *evaluation.notices)
    if as_json:
        print_json(evaluation)
    else:
        from adbandit.evaluate.text import render

        console().print(render(evaluation))
