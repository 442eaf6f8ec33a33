"""The options that say where Kafka and Redis are. Each has an environment variable."""

import functools
import os
from collections.abc import Callable
from typing import Any

import click

from adbandit.runtime.logs import configure_logging
from adbandit.runtime.settings import DEFAULT_KAFKA, DEFAULT_NAMESPACE, DEFAULT_REDIS, Settings

_FILE = click.Path(exists=True, dir_okay=False)
_COMMON: dict[str, dict[str, Any]] = {
    "kafka": {"metavar": "HOST:PORT", "help": f"Brokers. [default: {DEFAULT_KAFKA}]"},
    "redis": {"metavar": "URL", "help": f"[default: {DEFAULT_REDIS}]"},
    "namespace": {
        "metavar": "NAME",
        "help": f"Prefixes topics, keys and the group. [default: {DEFAULT_NAMESPACE}]",
    },
}
# Left out of each command's help, which they would drown.
_RARE: dict[str, dict[str, Any]] = {
    "kafka_client": {"type": click.Choice(["kafka-python", "confluent"])},
    "kafka_protocol": {"type": click.Choice(["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])},
    "kafka_mechanism": {"type": click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"])},
    "kafka_username": {},
    "kafka_ca": {"type": _FILE},
    "kafka_cert": {"type": _FILE},
    "kafka_key": {"type": _FILE},
    "kafka_token_file": {"type": _FILE},
    "kafka_token_url": {},
    "kafka_token_scope": {},
    "kafka_token_extensions": {},
    "schema_registry": {},
    "schema_registry_ca": {"type": _FILE},
    "events_topic": {},
    "decisions_topic": {},
    "rejected_topic": {},
    "experiments_topic": {},
    "checkpoints_topic": {},
    "group": {},
    "session_timeout_ms": {"type": click.IntRange(100, 300_000)},
}
# These are no options, because other users can read a process's arguments.
_PASSWORDS = ("kafka_password", "schema_registry_password")


def _set_log_format(context: click.Context, _: click.Parameter, log_format: str) -> None:
    """Runs for `adbandit` itself, and again for its command."""
    if context.parent is None or context.get_parameter_source("log_format") is click.core.ParameterSource.COMMANDLINE:
        configure_logging(log_format)


_log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="ADBANDIT_LOG_FORMAT",
    show_envvar=True,
    expose_value=False,
    callback=_set_log_format,
    help="How the log is written to standard error.",
)


def declare_server_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, details in reversed((_COMMON | _RARE).items()):
        flag, variable = f"--{name.replace('_', '-')}", f"ADBANDIT_{name.upper()}"
        command = click.option(flag, envvar=variable, show_envvar=True, hidden=name in _RARE, **details)(command)
    return _log_format_option(command)


def on_command_line(name: str) -> Any:
    """An option's value if it was typed, after the command's name or before it."""
    context = click.get_current_context()
    for level in (context, context.find_root()):
        if level.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            return level.params[name]
    return None


def server_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes the command one keyword argument, `settings`."""

    @functools.wraps(command)
    def with_settings(**arguments: Any) -> None:
        options = _take_options(arguments)
        command(settings=Settings.of(**options), **arguments)

    return declare_server_options(with_settings)


def typed_server_options(command: Callable[..., None]) -> Callable[..., None]:
    """Like `server_options`, but `settings` is None unless both servers were named on the command line."""

    @functools.wraps(command)
    def with_typed_settings(**arguments: Any) -> None:
        typed = [on_command_line(name) for name in ("kafka", "redis")]
        if any(typed) and not all(typed):
            raise click.UsageError("Give both --kafka and --redis, or neither.")
        options = _take_options(arguments)
        command(settings=Settings.of(**options) if any(typed) else None, **arguments)

    return declare_server_options(with_typed_settings)


def _take_options(arguments: dict[str, Any]) -> dict[str, Any]:
    options = {name: arguments.pop(name) for name in _COMMON | _RARE}
    passwords = {name: os.environ.get(f"ADBANDIT_{name.upper()}") or None for name in _PASSWORDS}
    return {name: on_command_line(name) or value for name, value in options.items()} | passwords
