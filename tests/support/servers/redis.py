"""One Redis server."""

import redis

from tests.support.servers.programs import program
from tests.support.servers.server import Server


class Redis(Server):
    """Append-only and without eviction, as in production.

    `options` are redis-server's and take precedence: `Redis("--appendonly", "no", "--maxmemory", "8mb")`.
    A snapshot is `directory / "dump.rdb"`.
    """

    image = "redis:7.4.6-alpine"

    def __init__(self, *options):
        super().__init__()
        self.options = list(options)
        self.url = f"redis://127.0.0.1:{self.port}"

    def client(self, **options):
        return redis.Redis.from_url(self.url, **options)

    def command(self):
        binary = "redis-server" if self.in_container else program("redis-server")
        network = ["--bind", self.bind_host, "--port", self.port, "--protected-mode", "no"]
        storage = ["--dir", self.directory, "--save", "", "--appendonly", "yes"]
        return [binary, *network, *storage, "--maxmemory-policy", "noeviction", *self.options]

    def answers(self):
        try:
            with self.client(socket_timeout=1, retry=None) as client:
                return client.ping()
        except redis.AuthenticationError:
            return True
        except (redis.ConnectionError, redis.TimeoutError):
            return False
