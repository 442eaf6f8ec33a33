"""Reads a Redis URL, which may name several nodes of a cluster, or Sentinels."""

from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

import redis
from redis.connection import parse_url

from optimizer.errors import AdbanditError

TIMEOUT_S = 5
_DEFAULTS = {"socket_timeout": TIMEOUT_S, "socket_connect_timeout": TIMEOUT_S, "protocol": 2}

Address = tuple[str, int]


@dataclass(frozen=True)
class RedisUrl:
    # Empty for a Unix socket.
    addresses: list[Address]
    # Keyword arguments of redis-py's clients.
    options: dict[str, Any] = field(repr=False)
    # The name that the Sentinels at `addresses` know the primary by, and how to log in to them.
    service: str = ""
    sentinel_login: dict[str, str | None] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            parsed = cls._parse(url)
            # Connects to nothing, but refuses an unknown option.
            redis.Redis(**parsed.options).close()
        except ValueError, TypeError, redis.RedisError:
            # The parser's own message may quote part of a password.
            raise AdbanditError(
                "The Redis URL is not valid. Write redis://[user:password@]host:port[/db], rediss:// for TLS, or "
                "redis+sentinel://host:port,host:port/name, and percent-encode any of @ : / ? # in the password."
            ) from None
        return parsed

    @classmethod
    def _parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        scheme, _, kind = parts.scheme.partition("+")
        login, at, hosts = parts.netloc.rpartition("@")
        service, _, path = parts.path[1:].partition("/") if kind else ("", "", parts.path[1:])
        if (kind, bool(service)) not in (("", False), ("sentinel", True)):
            raise ValueError
        nodes = [parse_url(f"{scheme}://{login}{at}{host}/{path}?{parts.query}") for host in hosts.split(",")]  # type: ignore[no-untyped-call]
        addresses = [(node.pop("host", "localhost"), node.pop("port", 26379 if kind else 6379)) for node in nodes]
        options = _DEFAULTS | nodes[0]
        options.pop("connection_class", None)
        if scheme == "unix":
            addresses, options["unix_socket_path"] = [], options.pop("path", "")
        if scheme == "rediss":
            options["ssl"] = True
        sentinel_login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        return cls(addresses, options, service, sentinel_login)

    def __str__(self) -> str:
        where = ",".join(f"{host}:{port}" for host, port in self.addresses) or self.options["unix_socket_path"]
        return f"Redis {self.service!r} behind the Sentinels at {where}" if self.service else f"Redis at {where}"
