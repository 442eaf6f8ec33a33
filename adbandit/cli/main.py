"""The `adbandit` command."""

import os
from importlib import import_module
from typing import Any

import click

from adbandit.cli.output import Failure
from adbandit.cli.server_options import declare_server_options
from optimizer.errors import AdbanditError

# Command → the module of this package that defines it. Modules import their heavy parts when they run.
COMMANDS = {
    "demo": "demo",
    "apply": "experiments",
    "produce": "produce",
    "optimize": "optimize",
    "report": "report",
    "serve": "serve",
    "experiments": "experiments",
    "pause": "experiments",
    "resume": "experiments",
    "archive": "experiments",
    "reset": "experiments",
    "delete": "experiments",
    "sources": "sources",
    "simulate": "simulate",
    "evaluate": "evaluate",
    "export": "export",
    "doctor": "operate",
    "rejected": "operate",
    "rebuild": "operate",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"adbandit.cli.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AdbanditError as error:
            raise Failure(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise Failure(f"{error.filename}: {error.strerror}") from None


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="docs/settings.md lists the options for TLS, SASL and existing topics.",
)
@click.version_option(package_name="adbandit")
@declare_server_options
def main(**_: object) -> None:
    """Decide which ad to show next, and learn from clicks as they stream in."""
    # numpy's matrices are small here, and OpenBLAS's other threads would only spin while they wait for work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
