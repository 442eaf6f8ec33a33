"""`make services`: the test servers, for a developer, until Ctrl-C."""

import signal
from contextlib import suppress

import click

from tests.support.deployment import ALERTS
from tests.support.servers import Kafka, Prometheus, Redis, Unavailable


@click.command()
@click.option(
    "--scrape",
    multiple=True,
    default=["127.0.0.1:9464", "127.0.0.1:8000"],
    show_default=True,
    metavar="HOST:PORT",
    help="What Prometheus scrapes. The defaults are where `optimize` and `serve` listen.",
)
def main(scrape):
    """Start Kafka, Redis and Prometheus on free loopback ports. Their data goes when they stop."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            Kafka(full_jit=True) as kafka,
            Redis() as redis,
            Prometheus(*scrape, rules=ALERTS, interval="5s") as prometheus,
        ):
            click.echo(f"export ADBANDIT_KAFKA={kafka.address}\nexport ADBANDIT_REDIS={redis.url}")
            click.echo(f"# Prometheus is at {prometheus.url}, and scrapes {', '.join(scrape)}.")
            click.echo("# Paste the exports into another terminal. Ctrl-C stops the servers and deletes their data.")
            signal.pause()
    except Unavailable as error:
        raise click.ClickException(str(error)) from None


main()
