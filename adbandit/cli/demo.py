"""`demo`."""

from pathlib import Path

import click

from adbandit.cli.file_options import file_options
from adbandit.cli.output import json_option, notify, progress_bar
from adbandit.cli.produce import file_argument, in_flight_option
from adbandit.cli.report import html_option, show_report
from adbandit.cli.server_options import typed_server_options
from adbandit.settings import Settings
from producer.files import FileOptions


@click.command()
@file_argument
@click.option("--policy", metavar="P", help="auto, thompson, ucb, ucb1, epsilon-greedy, greedy or random.")
@in_flight_option
@click.option("--seed", type=click.IntRange(0), metavar="S", help="The same seed gives the same embedded run.")
@html_option
@json_option
@file_options
@typed_server_options
def demo(
    csv: Path | None,
    policy: str | None,
    in_flight: int | None,
    seed: int | None,
    html: Path | None,
    as_json: bool,
    file_options: FileOptions,
    settings: Settings | None,
) -> None:
    """Run producer and optimizer together, then report. Needs no servers."""
    from adbandit.demo import VISITORS, hindsight, run_demo
    from optimizer.model.experiments import DEFAULT_POLICY
    from producer.replay import Traffic

    traffic = Traffic.open(csv, file_options, VISITORS, seed)
    where = (
        "on your Kafka and Redis, in a throwaway namespace"
        if settings
        else "embedded, with stand-ins for Kafka and Redis"
    )
    notify(*traffic.notes, f"Running {where}. Nothing is kept.")
    with progress_bar() as bar:
        task = bar.add_task("Visitors", total=traffic.rows)
        report, timeline = run_demo(
            traffic,
            policy or DEFAULT_POLICY,
            in_flight,
            seed,
            settings,
            lambda done: bar.update(task, completed=done),
        )
    show_report(report, timeline, as_json, html, hindsight(report, traffic))
