"""Properties of the counts, on real Redis and on a cluster."""

import random
import uuid
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from optimizer.adapters.redis.store import RedisStore
from optimizer.counts.checkpoints import Checkpoint, write_checkpoint
from optimizer.errors import Unavailable
from tests.support.cluster import click, impression
from tests.support.oracle import HOUR, Oracle
from tests.support.rig import START, Rig
from tests.support.traffic import ARMS, messy_traffic


@pytest.fixture(params=["redis", "redis_cluster"])
def url(request):
    return request.getfixturevalue(request.param).url


def checkpoint(rig):
    services = rig.services
    if services.store.offsets().shards:
        write_checkpoint(rig.log, services.topics.checkpoints, Checkpoint.of(services.store, rig.now_ms))


def fail_on_the_last_shard(rig):
    """The next commit reaches only the other shards."""
    connection, shards = rig.services.store.connection, rig.services.store.offsets().shards
    last = connection.shard_tags()[-1]

    def run(source, key, *arguments):
        if "was_marked" in source and key.endswith(f"{last}table"):
            del connection.run
            raise Unavailable("away")
        return type(connection).run(connection, source, key, *arguments)

    if shards:
        connection.run = run


FAULTS = [Rig.restart, checkpoint, lambda rig: rig.services.store.erase(), fail_on_the_last_shard]


@settings(
    max_examples=25,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    seed=st.integers(0, 10**6),
    turns=st.lists(st.tuples(st.integers(0, 3), st.integers(1, 80), st.sampled_from(FAULTS)), min_size=1, max_size=12),
)
def test_order_copies_batches_and_faults_never_change_the_counts(url, seed, turns):
    rig = Rig(RedisStore.at(url, uuid.uuid4().hex), ads={"arms": ARMS, "context": ["device"]})
    rng = random.Random(seed)
    messages = messy_traffic(100, seed, rig.now_ms)
    messages += rng.choices(messages, k=60)
    rng.shuffle(messages)
    for turn, (partition, batch, fault) in enumerate(turns):
        rig.send(messages[turn :: len(turns)], partition)
        for _ in range(2):
            with suppress(Unavailable):
                rig.step(batch)
        # The whole run stays within the horizon.
        rig.now += rng.random() * 300
        vars(rig.services.store.connection).pop("run", None)
        fault(rig)
    vars(rig.services.store.connection).pop("run", None)
    # A restore that was under way when Redis was erased fails once.
    with suppress(Unavailable):
        rig.drain(turns[0][1])
    rig.drain(turns[0][1])
    oracle = Oracle(rig.records("events"), "ads", ARMS)
    oracle.assert_equals(rig.report())
    oracle.assert_breakdowns(rig.services)
    rig.services.store.erase()


def test_a_checkpoint_whose_shards_differ_is_restored_onto_one_redis(redis, redis_cluster, namespace):
    rig = Rig(RedisStore.at(redis_cluster.url, namespace), ads={"arms": ARMS})
    for seed in range(2):
        rig.drain()
        rig.send(messy_traffic(300, seed, rig.now_ms))
    fail_on_the_last_shard(rig)
    with pytest.raises(Unavailable):
        rig.step()
    assert any(len(set(offsets)) > 1 for offsets in rig.services.store.offsets().learned.values())
    checkpoint(rig)
    rig.send(messy_traffic(300, 1, rig.now_ms), partition=1)
    rig.services.store = RedisStore.at(redis.url, namespace)
    rig.restart()
    rig.drain()
    Oracle(rig.records("events"), "ads", ARMS).assert_equals(rig.report())


def test_ids_outlive_a_partition_that_is_read_hours_behind(url, namespace):
    rig = Rig(RedisStore.at(url, namespace), ads={"arms": ARMS, "grace": "15m"})
    for hour in range(8):
        rig.now = START + hour * 3600
        rig.send([impression(f"{hour}-{number}", "a") for number in range(50)], partition=0)
        rig.now += HOUR / 1000 - 1
        rig.send([click(f"{hour}-{number}") for number in range(50)], partition=3)
    remembered = []
    while rig.step(batch=25).records:
        rig.now += 1
        remembered.append(rig.services.store.health().remembered_ids)
    assert rig.report()["clicks"] == 400 <= max(remembered)
    rig.drain()
    # The last two hours' views, each with its click.
    assert rig.services.store.health().remembered_ids == 200
