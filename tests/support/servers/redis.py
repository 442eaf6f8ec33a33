"""One Redis or Valkey server."""

import os

import redis

from tests.support.servers.programs import from_conda_forge, program
from tests.support.servers.server import Server

# "redis-server" or "valkey-server": conda-forge's newest, in place of the one on PATH.
_NEWEST = os.environ.get("ADBANDIT_TEST_REDIS")


class Redis(Server):
    """Append-only and without eviction, as in production.

    `options` are redis-server's and take precedence: `Redis("--appendonly", "no", "--maxmemory", "8mb")`.
    A snapshot is `directory / "dump.rdb"`.
    """

    image = "redis:8.2.2-alpine"

    def __init__(self, *options):
        super().__init__()
        self.options = list(options)
        if _NEWEST:
            self.in_container, self.bind_host = False, "127.0.0.1"
        self.url = f"redis://127.0.0.1:{self.port}"

    def client(self, **options):
        return redis.Redis.from_url(self.url, **options)

    def command(self):
        network = ["--bind", self.bind_host, "--port", self.port, "--protected-mode", "no"]
        storage = ["--dir", self.directory, "--save", "", "--appendonly", "yes"]
        return [self._binary(), *network, *storage, "--maxmemory-policy", "noeviction", *self.options]

    def answers(self):
        try:
            with self.client(socket_timeout=1, retry=None) as client:
                return client.ping()
        except redis.AuthenticationError, redis.ResponseError:
            return True
        except redis.ConnectionError, redis.TimeoutError:
            return False

    def _binary(self):
        if _NEWEST:
            return from_conda_forge(_NEWEST)
        return "redis-server" if self.in_container else program("redis-server")
