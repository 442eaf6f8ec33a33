"""One Redis or Valkey server."""

import redis

from tests.support.servers.programs import program
from tests.support.servers.server import Server


class Redis(Server):
    """Append-only and without eviction, as in production.

    `options` are redis-server's and take precedence: `Redis("--appendonly", "no", "--maxmemory", "8mb")`.
    A snapshot is `directory / "dump.rdb"`.
    """

    image = "redis:8.2.2-alpine"
    program = "redis-server"

    def __init__(self, *options):
        super().__init__()
        self.options = list(options)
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
        except (redis.AuthenticationError, redis.ResponseError):
            return True
        except (redis.ConnectionError, redis.TimeoutError):
            return False

    def _binary(self):
        return self.program if self.in_container else program(self.program)


class Valkey(Redis):
    image = "valkey/valkey:8.1.4-alpine"
    program = "valkey-server"
