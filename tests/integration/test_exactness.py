"""Properties of the counts, on real Redis."""

import random
import uuid

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from optimizer.adapters.redis.store import RedisStore
from tests.support.cluster import click, impression
from tests.support.oracle import HOUR, Oracle
from tests.support.rig import START, Rig
from tests.support.traffic import ARMS, messy_traffic


@settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    seed=st.integers(0, 10**6),
    turns=st.lists(st.tuples(st.integers(0, 3), st.integers(1, 80), st.booleans()), min_size=1, max_size=12),
)
def test_order_copies_batches_and_restarts_never_change_the_counts(redis, seed, turns):
    rig = Rig(RedisStore.at(redis.url, uuid.uuid4().hex), ads={"arms": ARMS})
    rng = random.Random(seed)
    messages = messy_traffic(100, seed, rig.now_ms)
    messages += rng.choices(messages, k=60)
    rng.shuffle(messages)
    for turn, (partition, batch, restart) in enumerate(turns):
        rig.send(messages[turn :: len(turns)], partition)
        rig.step(batch)
        # The whole run stays within the horizon.
        rig.now += rng.random() * 300
        if restart:
            rig.restart()
    rig.drain(turns[0][1])
    Oracle(rig.records("events"), "ads", ARMS).assert_equals(rig.report())


def test_ids_outlive_a_partition_that_is_read_hours_behind(redis, namespace):
    rig = Rig(RedisStore.at(redis.url, namespace), ads={"arms": ARMS})
    for hour in range(8):
        rig.now = START + hour * 3600
        rig.send([impression(f"{hour}-{number}", "a") for number in range(50)], partition=0)
        rig.now += HOUR / 1000 - 1
        rig.send([click(f"{hour}-{number}") for number in range(50)], partition=3)
    remembered = []
    while rig.step(batch=25).records:
        rig.now += 1
        remembered.append(rig.services.store.health().remembered_ids)
    assert rig.report()["clicks"] == max(remembered) == 400
    rig.drain()
    assert rig.services.store.health().remembered_ids == 50
