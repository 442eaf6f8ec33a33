"""Opens Redis connections, and words their failures without the URL's secrets."""

from collections.abc import Iterator
from contextlib import contextmanager

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from optimizer.adapters.redis.scripts import FORMAT
from optimizer.errors import AdbanditError, Unavailable

TIMEOUT_S = 5
# Errors that a healthy set-up grows out of: a long script, a full disk, a failover.
_PASSING = ("BUSY", "MISCONF", "MASTERDOWN", "NOREPLICAS", "READONLY", "LOADING")


def connect(url: str) -> redis.Redis:
    try:
        client = redis.Redis.from_url(
            url,
            socket_timeout=TIMEOUT_S,
            socket_connect_timeout=TIMEOUT_S,
            # One retry replaces a connection that went stale. Every script is safe to run twice.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
        client.connection_pool.connection_class(**client.connection_pool.connection_kwargs)
    except (ValueError, TypeError, redis.RedisError):
        # The parser's own message may quote part of a password.
        raise AdbanditError(
            "The Redis URL is not valid. Write redis://[user:password@]host:port[/db], or rediss:// for TLS, "
            "and percent-encode any of @ : / ? # in the password."
        ) from None
    return client


def connect_embedded() -> redis.Redis:
    import fakeredis

    return fakeredis.FakeRedis(server=fakeredis.FakeServer())


def unknown_format(found: str) -> AdbanditError:
    return AdbanditError(
        f"The state in Redis has format {found}, and this release knows only format {FORMAT}. "
        "Nothing was changed. Run the release that wrote it, or a later one."
    )


@contextmanager
def translated(client: redis.Redis) -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise _translate(error, client) from None


def _translate(error: redis.RedisError, client: redis.Redis) -> AdbanditError:
    options = client.connection_pool.connection_kwargs
    server = "Redis at " + (options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}")
    text = str(error)
    if text.startswith("FORMAT "):
        return unknown_format(text.split()[1])
    if isinstance(error, redis.AuthenticationError):
        return AdbanditError(f"{server} refused the user name or password. They go in its URL.")
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return AdbanditError(f"{server} has a certificate that is not trusted: add ?ssl_ca_certs=FILE. {text}")
    if isinstance(error, redis.OutOfMemoryError):
        return Unavailable(f"{server} is full: raise its maxmemory")
    away = redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError
    if isinstance(error, away) or text.startswith(_PASSING):
        return Unavailable(f"{server} is not available: {text}")
    return AdbanditError(f"{server} refused a command: {text}")
