"""`optimize`."""

import click

from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings


@click.command()
@click.option("--drain", is_flag=True, help="Exit once the group has caught up.")
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    default=9464,
    show_default=True,
    help="Or the next free one.",
)
@click.option("--metrics-host", default="127.0.0.1", show_default=True)
@click.option("--accept-loss", is_flag=True, help="Go on past records that Kafka has lost. The report notes the gap.")
@server_options
def optimize(drain: bool, metrics_port: int, metrics_host: str, accept_loss: bool, settings: Settings) -> None:
    """Run a worker. Start more to scale."""
    from adbandit.runtime.connect import connect
    from adbandit.runtime.worker import run_worker

    with connect(settings) as services:
        run_worker(services, metrics_host, metrics_port, drain, accept_loss)
