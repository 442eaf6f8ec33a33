"""One way to reach Redis, be it a single server, a primary behind Sentinels, or a cluster."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count, islice
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.exceptions import ClusterError, NoPermissionError, NoScriptError, RedisClusterException, TryAgainError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from optimizer.adapters.redis.scripts import FORMAT
from optimizer.adapters.redis.url import Address, RedisUrl
from optimizer.errors import AdbanditError, Unavailable

# Errors that a healthy set-up grows out of: a long script, a full disk, a failover, a slot that is moving.
_PASSING_KINDS = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    ClusterError,
    RedisClusterException,
    TryAgainError,
)
_PASSING = ("BUSY", "MISCONF", "MASTERDOWN", "NOREPLICAS", "READONLY", "LOADING", "UNBLOCKED", "non local key")


class Connection:
    """Connects on first use, and again after a failover. Threads may share it."""

    def __init__(self, url: str) -> None:
        self.is_embedded = False
        self._url = RedisUrl.parse(url)
        self._client: Any = None
        self._met_primary = False
        # The nodes of a cluster as we last knew them, in case those in the URL are down.
        self._other_nodes: list[Address] = []

    @classmethod
    def embedded(cls) -> Self:
        import fakeredis

        connection = cls("redis://embedded")
        connection.is_embedded = True
        connection._client = fakeredis.FakeRedis(server=fakeredis.FakeServer())
        return connection

    def __str__(self) -> str:
        return str(self._url)

    @contextmanager
    def client(self) -> Iterator[Any]:
        """A `Redis` or a `RedisCluster`. Its errors leave the block as `Unavailable` or `AdbanditError`."""
        client = self._client
        try:
            if client is None:
                # Two threads may both connect. A lock would make each wait out the other's timeout.
                client = self._client = self._open()
            yield client
        except (redis.RedisError, RedisClusterException) as error:
            failure = _worded(error, str(self))
            if isinstance(failure, Unavailable) and client is not None and not self.is_embedded:
                self._find_primaries_again(client)
            raise failure from None

    def run(self, source: str, key: str, args: Sequence[bytes | str | float], readonly: bool = False) -> Any:
        """Runs a Lua script, with `key` as KEYS[1]. It may use any key with the same hash tag.

        It may run twice, because a lost connection is retried once.
        """
        # While a slot moves, its keys are split between two nodes, and a script would fail halfway or miss some.
        # Both nodes refuse to start a script if one of its several keys is absent, so we declare such a key.
        arguments = (2, key, f"{key}:absent", *args)
        suffix = "_RO" if readonly and not self.is_embedded else ""
        with self.client() as client:
            try:
                return client.execute_command(f"EVALSHA{suffix}", _sha(source), *arguments)
            except NoScriptError:
                return client.execute_command(f"EVAL{suffix}", source, *arguments)

    def shard_tags(self) -> list[str]:
        """A hash tag for each primary of a cluster as it is now, or `[""]` for a single server."""
        with self.client() as client:
            if not is_cluster(client):
                return [""]
            client.nodes_manager.initialize()
            tags: dict[str, str] = {}
            for number in count():
                tags.setdefault(client.get_node_from_key(f"{{{number}}}").name, f"{{{number}}}")
                if len(tags) == len(client.get_primaries()):
                    break
            return list(tags.values())

    def delete(self, pattern: str) -> None:
        """Deletes the matching keys on every primary."""
        with self.client() as client:
            keys = client.scan_iter(pattern, count=5000)
            while some := list(islice(keys, 1000)):
                client.unlink(*some)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _open(self) -> Any:
        url = self._url
        if url.service:
            reach = {name: value for name, value in url.options.items() if name != "db"}
            sentinel = Sentinel(url.addresses, sentinel_kwargs=reach | url.sentinel_login | _retries(0))
            return sentinel.master_for(url.service, **url.options, **_retries(1))
        *others, last = url.addresses + self._other_nodes or [("", 0)]
        for address in others:
            with suppress(redis.ConnectionError, redis.TimeoutError):
                return self._open_through(address)
        return self._open_through(last)

    def _open_through(self, address: Address) -> Any:
        options = self._url.options
        client = self._node(address)
        about = greeting(client)
        if about["mode"] == "standalone" and about["role"] == "master":
            self._met_primary = True
            return client
        with client:
            if about["mode"] == "sentinel":
                raise AdbanditError(f"{self} is a Sentinel: write redis+sentinel://host:port/name.")
            if about["mode"] == "cluster":
                if options.get("db"):
                    raise AdbanditError(f"{self} is a cluster, which has only database 0.")
                options = {name: value for name, value in options.items() if name != "db"}
                nodes = [ClusterNode(*address)]  # type: ignore[no-untyped-call]
                return RedisCluster(startup_nodes=nodes, **options, **_retries(1))
            if self._met_primary:
                # Our primary was demoted, and knows its successor.
                with suppress(NoPermissionError):
                    role, *successor = client.role()
                    address = (successor[0].decode(), successor[1]) if role == b"slave" else address
        return self._node(address)

    def _node(self, address: Address) -> Any:
        host, port = address
        return redis.Redis(host, port, **self._url.options, **_retries(1))

    def _find_primaries_again(self, client: Any) -> None:
        if is_cluster(client):
            self._other_nodes = [(node.host, node.port) for node in client.get_nodes()]
            with suppress(redis.RedisError, RedisClusterException):
                client.nodes_manager.initialize()
                return
        else:
            client.connection_pool.disconnect(inuse_connections=False)
        self._client = None


def is_cluster(client: Any) -> bool:
    return isinstance(client, RedisCluster)


def greeting(client: Any) -> dict[str, str]:
    """A node's `server`, `version`, `mode` and `role`. HELLO needs no rights."""
    reply = client.execute_command("HELLO")
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    return {name.decode(): value.decode() for name, value in pairs if isinstance(value, bytes)}


def _retries(times: int) -> dict[str, Any]:
    """One retry replaces a connection that went stale. Longer waits are the caller's business."""
    return {"retry": Retry(NoBackoff(), times, supported_errors=(redis.ConnectionError,))}


@cache
def _sha(source: str) -> str:
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def _worded(error: Exception, server: str) -> AdbanditError:
    text = str(error)
    if text.startswith("FORMAT "):
        return unknown_format(text.split()[1])
    if isinstance(error, redis.AuthenticationError):
        return AdbanditError(f"{server} refused the user name or password. They go in its URL.")
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return AdbanditError(f"{server} has a certificate that is not trusted: add ?ssl_ca_certs=FILE. {text}")
    if isinstance(error, redis.OutOfMemoryError):
        return Unavailable(f"{server} is full: raise its maxmemory")
    if isinstance(error, MasterNotFoundError):
        # Its text describes each Sentinel's connection, which may include a password.
        return Unavailable(f"{server} is not available: no Sentinel answers, takes our login and knows that primary")
    if text.startswith("TTL exhausted"):
        return Unavailable(f"{server} is not available: a slot is moving between its nodes")
    if isinstance(error, _PASSING_KINDS) or any(word in text for word in _PASSING):
        return Unavailable(f"{server} is not available: {text}")
    return AdbanditError(f"{server} refused a command: {text}")


def unknown_format(found: str) -> AdbanditError:
    return AdbanditError(
        f"The state in Redis has format {found}, and this release knows only format {FORMAT}. "
        "Nothing was changed. Run the release that wrote it, or a later one."
    )
