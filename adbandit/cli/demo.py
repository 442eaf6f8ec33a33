"""`demo`."""

from dataclasses import replace
from pathlib import Path

import click

from adbandit.cli.file_options import file_options
from adbandit.cli.output import json_option, notify, progress_bar
from adbandit.cli.produce import file_argument, in_flight_option
from adbandit.cli.report import html_option, show_report
from adbandit.cli.serve import LOOPBACK, guard_for, port_option
from adbandit.cli.server_options import typed_server_options
from adbandit.runtime.settings import Settings
from producer.files import FileOptions


@click.command()
@file_argument
@click.option("--policy", metavar="P", help="auto, thompson, ucb, ucb1, epsilon-greedy, greedy or random.")
@in_flight_option
@click.option("--seed", type=click.IntRange(0), metavar="S", help="The same seed gives the same embedded run.")
@click.option("--serve", is_flag=True, help="Keep running, with traffic, the HTTP API, the live page and metrics.")
@port_option
@html_option
@json_option
@file_options
@typed_server_options
def demo(
    file: Path | None,
    policy: str | None,
    in_flight: int | None,
    seed: int | None,
    serve: bool,
    port: int,
    html: Path | None,
    as_json: bool,
    file_options: FileOptions,
    settings: Settings | None,
) -> None:
    """Run producer and optimizer together, then report. Needs no servers."""
    from adbandit.runtime.demo import VISITORS, demo_services, hindsight, run_demo
    from optimizer.experiments.experiment import DEFAULT_POLICY
    from producer.replay import Replay

    if serve and (as_json or html):
        raise click.UsageError("With --serve the report is on the live page, so --json and --html do not apply.")
    if file and html and file.exists() and html.exists() and file.samefile(html):
        raise click.UsageError(f"--html {html} would overwrite the file that is being read. Choose another name.")
    if file_options.context and not file:
        raise click.UsageError("--context names columns of a file. With no file, `demo --serve` shows context at work.")
    policy = policy or DEFAULT_POLICY
    replay = Replay.open(file, file_options, None if serve else VISITORS, seed)
    where = (
        "on your Kafka and Redis, in a throwaway namespace"
        if settings
        else "embedded, with stand-ins for Kafka and Redis"
    )
    notify(replay.description, *replay.notices, f"Running {where}. Nothing is kept.")
    if serve:
        from adbandit.runtime.server import listen, serve_demo

        guard = guard_for(LOOPBACK, throwaway=settings is None)
        with listen(LOOPBACK, port) as listener, demo_services(settings) as services:
            serve_demo(services, guard, listener, replace(replay, unattended=True), policy, in_flight)
        return
    with progress_bar() as bar:
        task = bar.add_task("Visitors", total=replay.rows)
        report, timeline = run_demo(
            replay,
            policy,
            in_flight,
            seed,
            settings,
            lambda done: bar.update(task, completed=done),
        )
    show_report(report, timeline, as_json, html, hindsight(report, replay))
