"""`serve`."""

import os
from typing import TYPE_CHECKING

import click

from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings

if TYPE_CHECKING:
    from adbandit.api.guard import Guard

LOOPBACK = "127.0.0.1"

port_option = click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="For HTTP.")


def guard_for(host: str, no_auth: bool = False, allowed: tuple[str, ...] = (), throwaway: bool = False) -> Guard:
    from adbandit.api.guard import Guard

    return Guard(host, os.environ, no_auth, allowed, throwaway)


@click.command()
@click.option("--host", default=LOOPBACK, show_default=True, help="Any but loopback needs a token or --no-auth.")
@port_option
@click.option("--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Server processes. [default: 1]")
@click.option("--no-auth", is_flag=True, help="With no token set, let anyone decide, send events and read.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that callers use, where there is no token.")
@server_options
def serve(host: str, port: int, workers: int, no_auth: bool, allow_host: tuple[str, ...], settings: Settings) -> None:
    """Serve decisions, events, reports and changes over HTTP.

    ADBANDIT_READ_TOKEN may read. ADBANDIT_TOKEN may also decide and send events. Only ADBANDIT_ADMIN_TOKEN may
    change experiments.
    """
    from adbandit.runtime.server import listen, run_servers

    guard = guard_for(host, no_auth, allow_host)
    with listen(host, port) as listener:
        run_servers(settings, guard, listener, workers)
