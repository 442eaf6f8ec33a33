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


def guard_for(host: str, no_auth: bool = False, allowed_hosts: tuple[str, ...] = ()) -> "Guard":
    from adbandit.api.guard import Guard

    return Guard(host, os.environ.get("ADBANDIT_TOKEN"), no_auth, allowed_hosts)


@click.command()
@click.option("--host", default=LOOPBACK, show_default=True, help="Any but loopback needs ADBANDIT_TOKEN or --no-auth.")
@port_option
@click.option("--no-auth", is_flag=True, help="Let anyone who can reach the address in, if no token is set.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that callers use, where there is no token.")
@server_options
def serve(host: str, port: int, no_auth: bool, allow_host: tuple[str, ...], settings: Settings) -> None:
    """Serve decisions, events and live reports over HTTP."""
    from adbandit.runtime.connect import connect
    from adbandit.runtime.server import listen, run_server

    guard = guard_for(host, no_auth, allow_host)
    with listen(host, port) as listener, connect(settings) as services:
        run_server(services, guard, listener)
