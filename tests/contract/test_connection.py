"""One `Connection` serves a single Redis, Sentinel and a cluster, and finds its primaries again by itself."""

from contextlib import closing, suppress

import pytest
from redis.crc import key_slot

from optimizer.adapters.redis.connection import Connection
from optimizer.adapters.redis.health import server_health
from optimizer.errors import AdbanditError, Unavailable
from optimizer.stream.health import refuse_eviction
from tests.support.servers import Redis, RedisCluster, RedisPair, Sentinel, free_port
from tests.support.servers.replicated import ask
from tests.support.servers.server import wait_until

# Writes a key that it does not declare, as the store's scripts do.
ADD = "redis.call('INCR', KEYS[1]) return redis.call('INCR', KEYS[1] .. ':' .. ARGV[1])"
GET = "return redis.call('GET', KEYS[1])"


def add_soon(connection, key):
    def added():
        with suppress(Unavailable):
            return connection.run(ADD, key, ["a"])

    return wait_until(added, "Redis takes a write")


@pytest.fixture(params=["embedded", "redis", "redis_cluster"])
def connection(request):
    embedded = request.param == "embedded"
    with closing(Connection.embedded() if embedded else Connection(request.getfixturevalue(request.param).url)) as made:
        yield made


def test_scripts_run_on_every_shard_and_their_keys_are_deleted(connection, namespace):
    keys = [f"{namespace}:{tag}n" for tag in connection.shard_tags()]
    assert len(keys) == server_health(connection).primaries
    for key in keys:
        assert [connection.run(ADD, key, ["a"]) for _ in range(2)] == [1, 2]
        assert connection.run(GET, key, [], readonly=True) == b"2"
    connection.delete(f"{namespace}:*")
    assert [connection.run(GET, key, []) for key in keys] == [None] * len(keys)


def test_any_live_node_in_the_url_leads_to_every_primary(redis_cluster):
    with closing(Connection(f"redis://127.0.0.1:{free_port()},127.0.0.1:{redis_cluster.nodes[2].port}/0")) as made:
        owners = {redis_cluster.owner(key_slot(tag.encode())) for tag in made.shard_tags()}
    assert owners == set(redis_cluster.nodes)


def test_no_script_starts_while_its_slot_moves_and_failovers_are_followed():
    with RedisCluster(replicas=True) as servers, closing(Connection(servers.url)) as connection:
        key, slot = "{0}n", key_slot(b"0")
        for name in "abc":
            connection.run(ADD, key, [name])

        def is_refused():
            with pytest.raises(Unavailable):
                connection.run(ADD, key, ["a"])

        servers.move_slot(slot, servers.nodes[0], midway=is_refused)
        assert add_soon(connection, key) == 2
        servers.fail_over(servers.owner(slot))
        assert add_soon(connection, key) == 3
        assert connection.run(GET, key, []) == b"5"


@pytest.mark.parametrize("kind", [RedisPair, Sentinel])
def test_writes_follow_a_failover(kind):
    with kind() as servers, closing(Connection(servers.url)) as connection:
        assert add_soon(connection, "n") == 1
        wait_until(lambda: ask(servers.pair[1], "GET", "n:a"), "the replica has it")
        servers.fail_over()
        assert add_soon(connection, "n") == 2
        assert ask(servers.pair[1], "GET", "n:a") == "2"


def test_a_cluster_is_found_again_without_the_node_in_the_url():
    with RedisCluster(2) as servers, closing(Connection(servers.url)) as made:
        key = f"{made.shard_tags()[0]}n"
        for node in servers.nodes:
            node.kill()
        with pytest.raises(Unavailable):
            made.run(ADD, key, ["a"])
        servers.nodes[1].start()
        with made.client() as client:
            assert len(client.get_primaries()) == 2


def test_a_sentinel_that_is_away_gives_no_password_away():
    url = f"redis+sentinel://:hunter2@127.0.0.1:{free_port()}/ads?sentinel_password=hunter2"
    with closing(Connection(url)) as connection, pytest.raises(Unavailable, match="no Sentinel answers") as failure:
        connection.run(GET, "n", [])
    assert "hunter2" not in str(failure.value)


def test_a_replica_that_lost_its_primary_is_an_outage():
    with (
        Redis("--replicaof", "127.0.0.1", free_port(), "--replica-serve-stale-data", "no").on_host_network() as replica,
        closing(Connection(replica.url)) as connection,
    ):
        assert server_health(connection).is_replica
        with pytest.raises(Unavailable):
            connection.run(GET, "n", [], readonly=True)


def test_only_policies_that_evict_our_keys_are_refused(own_redis):
    with closing(Connection(own_redis.url)) as connection:
        ask(own_redis, "CONFIG", "SET", "maxmemory", "100mb", "maxmemory-policy", "volatile-lru")
        refuse_eviction(server_health(connection))
        ask(own_redis, "CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
        with pytest.raises(AdbanditError, match="allkeys-lfu"):
            refuse_eviction(server_health(connection))


def test_health_needs_no_right_to_info(own_redis):
    ask(own_redis, "ACL", "SETUSER", "ads", "on", ">secret", "~*", "+@all", "-@dangerous")
    with closing(Connection(own_redis.url.replace("//", "//ads:secret@"))) as connection:
        health = server_health(connection)
    assert (health.version[0].isdigit(), health.eviction, health.append_only) == (True, "unknown", None)


@pytest.mark.parametrize(
    "url", ["hunter2", "redis://:hunter2/x@h", "redis+sentinel://:hunter2@h", "redis://h?hunter2=1"]
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(AdbanditError, match="not valid") as refusal:
        Connection(url)
    assert "hunter2" not in str(refusal.value)
