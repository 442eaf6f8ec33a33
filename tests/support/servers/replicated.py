"""Redis with more than one node: a cluster, and a primary with a replica and a Sentinel."""

from contextlib import suppress

import redis
from redis.crc import key_slot

from tests.support.servers.redis import Redis
from tests.support.servers.server import Group, free_port, wait_until

SLOTS = 16_384
QUICK_SYNC = ("--repl-diskless-sync-delay", 0)


def ask(node, *command):
    """The raw reply of one node."""
    with node.client(decode_responses=True, protocol=2, socket_timeout=30) as client:
        client.response_callbacks.clear()
        return client.execute_command(*command)


def role_of(node):
    """Empty if the node hangs up, as it does on all its clients when a Sentinel changes its role."""
    with suppress(redis.ConnectionError):
        return ask(node, "ROLE")
    return []


def is_primary(node):
    return role_of(node)[:1] == ["master"]


def is_replica(node):
    return role_of(node)[:1] == ["slave"]


def is_in_sync(node):
    role = role_of(node)
    return role[:1] == ["master"] or role[3:4] == ["connected"]


class RedisCluster(Group):
    """The slots are divided evenly among `primaries` nodes. With `replicas`, each of them has one."""

    def __init__(self, primaries=3, *options, replicas=False):
        self._size = primaries
        self._buses = [free_port() for _ in range(primaries * (1 + replicas))]
        clustered = ("--cluster-enabled", "yes", "--cluster-node-timeout", 2000, *QUICK_SYNC, *options)
        # A primary that has given away its last slot stays a primary.
        clustered += ("--cluster-allow-replica-migration", "no")
        self.nodes = [Redis("--cluster-port", bus, *clustered).on_host_network() for bus in self._buses]
        self.url = self.nodes[0].url

    def join(self):
        for number, node in enumerate(self.nodes[: self._size]):
            first, end = (SLOTS * n // self._size for n in (number, number + 1))
            ask(node, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            ask(node, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, node in enumerate(self.nodes):
            for other, bus in zip(self.nodes[:number], self._buses, strict=False):
                ask(node, "CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        self.settle()
        for primary, replica in zip(self.nodes, self.nodes[self._size :], strict=False):
            ask(replica, "CLUSTER", "REPLICATE", self._id(primary))
        self.settle()

    def settle(self):
        """Waits until every node is up and in sync, and all agree on who has which slot."""

        def is_settled():
            views = {tuple(self._owners(node)) for node in self.nodes}
            known = [ask(node, "CLUSTER", "NODES") for node in self.nodes]
            return len(views) == 1 and all(
                text.count("\n") == len(self.nodes) and "handshake" not in text and "fail" not in text for text in known
            )

        wait_until(lambda: all(map(is_in_sync, self.nodes)), "the replicas are in sync")
        wait_until(lambda: all("state:ok" in ask(node, "CLUSTER", "INFO") for node in self.nodes), "the cluster is up")
        wait_until(is_settled, "the nodes agree")

    def client(self, **options):
        return redis.RedisCluster.from_url(self.url, **options)

    def primaries(self):
        return list(filter(is_primary, self.nodes))

    def slots_in_use(self):
        return sorted({key_slot(key) for node in self.primaries() for key in node.client().scan_iter(count=10_000)})

    def owner(self, slot):
        port = next(port for first, last, port in self._owners(self.nodes[0]) if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def fail_over(self, primary, crash=False):
        """Its replica takes over: by agreement, or after a crash, from which the old primary then returns."""
        replica = next(node for node in self.nodes if ask(node, "ROLE")[:3] == ["slave", "127.0.0.1", primary.port])
        if crash:
            primary.kill()
        else:
            ask(replica, "CLUSTER", "FAILOVER")
        wait_until(lambda: is_primary(replica), "the replica has taken over")
        primary.start()
        wait_until(lambda: is_replica(primary) and is_in_sync(primary), "the old primary follows")
        self.settle()

    def move_slot(self, slot, target, midway=lambda: None):
        """As `redis-cli --cluster reshard` does. `midway` is called after each lot of keys."""
        source = self.owner(slot)
        ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", self._id(source))
        ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", self._id(target))
        with source.client() as client:
            client.response_callbacks.clear()
            lot = 1 + client.execute_command("CLUSTER", "COUNTKEYSINSLOT", slot) // 10
            while keys := client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, lot):
                client.execute_command("MIGRATE", "127.0.0.1", target.port, "", 0, 30_000, "KEYS", *keys)
                midway()
        for node in dict.fromkeys([target, source, *self.primaries()]):
            ask(node, "CLUSTER", "SETSLOT", slot, "NODE", self._id(target))
        self.settle()

    def _id(self, node):
        return ask(node, "CLUSTER", "MYID")

    def _owners(self, node):
        return sorted((first, last, primary[1]) for first, last, primary, *_ in ask(node, "CLUSTER", "SLOTS"))


class RedisPair(Group):
    """A primary and its replica. `url` names the first primary."""

    def __init__(self, *options):
        first = Redis(*QUICK_SYNC, *options).on_host_network()
        second = Redis(*QUICK_SYNC, "--replicaof", "127.0.0.1", first.port, *options).on_host_network()
        self.pair = self.nodes = [first, second]
        self.url = first.url

    def join(self):
        wait_until(lambda: all(map(is_in_sync, self.pair)), "the replica is in sync")

    def primary(self):
        return next(filter(is_primary, self.pair))

    def fail_over(self):
        old = self.primary()
        self._hand_over(old)
        wait_until(lambda: is_replica(old) and any(map(is_primary, self.pair)), "the replica has taken over")
        self.join()

    def _hand_over(self, primary):
        ask(primary, "FAILOVER")


class _Sentinel(Redis):
    def __init__(self, primary):
        super().__init__()
        # A Sentinel may take a second to connect to a new primary. With less patience, it would depose that one too.
        (self.directory / "sentinel.conf").write_text(
            f"port {self.port}\nbind 127.0.0.1\nsentinel monitor ads 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds ads 4000\nsentinel failover-timeout ads 10000\n"
        )

    def command(self):
        return [self._binary(), self.directory / "sentinel.conf", "--sentinel"]


class Sentinel(RedisPair):
    """The pair, watched by one Sentinel, which `url` names. A failover kills the primary, and brings it back."""

    def __init__(self, *options):
        super().__init__(*options)
        self.sentinel = _Sentinel(self.pair[0]).on_host_network()
        self.url = f"redis+sentinel://127.0.0.1:{self.sentinel.port}/ads"

    def join(self):
        super().join()
        # Started last, because it looks for replicas at once and then only every ten seconds.
        self.nodes = [*self.pair, self.sentinel]
        self.sentinel.start()
        wait_until(lambda: any("ok" in r for r in ask(self.sentinel, "SENTINEL", "REPLICAS", "ads")), "it is watched")

    def _hand_over(self, primary):
        other = next(node for node in self.pair if node is not primary)
        primary.kill()
        wait_until(lambda: is_primary(other), "the Sentinel has promoted the replica")
        primary.options += ["--replicaof", "127.0.0.1", other.port]
        primary.start()

    def depose(self, meanwhile):
        """Promotes the replica while the primary lives. Both take writes when `meanwhile` is called."""
        old = self.primary()
        ask(self.sentinel, "SENTINEL", "FAILOVER", "ads")
        wait_until(lambda: all(map(is_primary, self.pair)), "the Sentinel has promoted the replica")
        meanwhile()
        wait_until(lambda: is_replica(old), "the Sentinel has demoted the old primary")
