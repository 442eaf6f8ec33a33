"""What a release stored opens whole in every later one.

`python -m tests.integration.test_stored_format` writes the fixture for a new format. Never rewrite an old one.
"""

import gzip
import json
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest

from optimizer.adapters.redis.scripts import FORMAT
from optimizer.adapters.redis.store import RedisStore
from optimizer.counts.replica import Replica
from optimizer.worker.migration import migrate
from tests.support.cluster import click, impression
from tests.support.rig import Rig
from tests.support.servers import Redis
from tests.support.stored import stored_counts
from tests.support.traffic import ARMS, messy_traffic

FIXTURES = Path(__file__).parent.parent / "fixtures"
FATES = "duplicate", "late", "orphan", "waiting", "rejected"
TOTALS = {"type": "totals", "experiment": "ads", "arm": "c", "impressions": 900, "clicks": 9, "source": "f", "seq": 0}


class Dump(msgspec.Struct):
    now: float
    # By topic: its id, and each partition's (time, value) records.
    topics: dict[str, tuple[str, list[list[tuple[int, bytes | None]]]]]
    # As Redis's DUMP gives them.
    keys: dict[str, bytes]
    counts: dict


def counts_of(rig):
    reports = {name: rig.report(name) for name in ("ads", "shop")}
    fields = "arm", "impressions", "clicks", "reward", "status"
    return {
        name: [
            report["archived"],
            {fate: report["events"][fate] for fate in FATES},
            [[arm[field] for field in fields] for arm in report["arms"]],
        ]
        for name, report in reports.items()
    }


def write_fixture():
    with Redis() as redis:
        rig = Rig(
            RedisStore.at(redis.url, "rig"), ads={"arms": [*ARMS, "old"]}, shop={"arms": ["é"], "reward": "value"}
        )
        rig.observe("old", 900, 40, group="holdout")
        rig.observe("é", 10, 3, "shop", value=1.25)
        rig.apply(ads={"arms": ARMS, "policy": "ucb"})
        rig.operations.pause("ads", "a")
        rig.operations.archive("shop")
        rig.send([*messy_traffic(60, now=rig.now_ms), TOTALS, b"junk", impression("shown", "b"), click("early")], 1)
        rig.drain()
        replica = Replica(rig.services.store)
        replica.compact([(0, rig.services.catalog.experiments["ads"])])
        rig.send([impression("after the snapshot", "b")])
        rig.drain()
        client, topics = redis.client(), {}
        assert client.keys("*:snapshot:*")
        for partition, stored in rig.log.stored.items():
            records = list(zip(stored.times, stored.values, strict=True))
            topics.setdefault(partition.topic, (partition.topic_id, []))[1].append(records)
        dump = Dump(rig.now, topics, {key.decode(): client.dump(key) for key in client.scan_iter()}, counts_of(rig))
    with gzip.open(FIXTURES / f"format-{FORMAT}.json.gz", "xb") as file:
        file.write(msgspec.json.encode(dump))


def restore(path, redis):
    dump = msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Dump)
    client = redis.client()
    for key, value in dump.keys.items():
        client.restore(key, 0, value)
    with patch(
        "optimizer.adapters.memory_log.uuid.uuid4", side_effect=[*(id for id, _ in dump.topics.values()), "new"]
    ):
        rig = Rig(RedisStore.at(redis.url, "rig"))
    for topic, (_, partitions) in dump.topics.items():
        for partition, records in zip(rig.log.partitions(topic), partitions, strict=True):
            for time, value in records:
                rig.now = time / 1000
                rig.log.send(partition, [value])
    rig.now = dump.now
    rig.services.catalog.sync()
    return rig, dump


def test_the_current_format_has_a_fixture():
    assert (FIXTURES / f"format-{FORMAT}.json.gz").exists()


def assert_it_goes_on(rig, dump):
    rig.drain()
    assert counts_of(rig) == dump.counts
    before = rig.report()
    rig.send([TOTALS, impression("shown", "b"), click("shown"), impression("early", "c"), click(0)])
    assert rig.ask()[0]["arm"] in ("b", "c")
    after = rig.report()
    assert (after["impressions"], after["clicks"]) == (before["impressions"] + 1, before["clicks"] + 2)
    assert after["events"]["duplicate"] == before["events"]["duplicate"] + 3
    assert after["lift"]["holdout_impressions"] == 900


@pytest.mark.parametrize("expired", [False, True])
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*.json.gz")), ids=lambda path: path.name)
def test_stored_state_opens_and_goes_on(own_redis, path, expired):
    rig, dump = restore(path, own_redis)
    for partition in rig.log.partitions("rig.events") * expired:
        rig.expire(partition)
    assert counts_of(rig) == dump.counts, "a report needs no worker"
    assert_it_goes_on(rig, dump)
    assert len({key.split(b":")[1] for key in own_redis.client().keys("*:*:*")}) == 1


def test_a_migration_that_is_killed_at_any_call_starts_again(own_redis):
    class Killed(BaseException):
        pass

    for calls in count():
        own_redis.client().flushall()
        rig, dump = restore(FIXTURES / "format-1.json.gz", own_redis)
        connection, left = rig.services.store.connection, iter(range(calls))

        def client(connection=connection, left=left):
            if next(left, None) is None:
                raise Killed
            return type(connection).client(connection)

        with patch.object(connection, "client", client), suppress(Killed):
            list(migrate(rig.services))
            assert calls > 20
            return
        assert_it_goes_on(rig, dump)


def test_migrated_counts_have_no_day_and_survive_the_loss_of_redis(own_redis):
    rig, dump = restore(FIXTURES / "format-1.json.gz", own_redis)
    rig.drain()
    assert stored_counts(rig.services).days.rows() == []
    rig.worker.close()
    own_redis.client().flushall()
    rig.restart()
    assert_it_goes_on(rig, dump)


def test_an_unknown_format_is_refused_and_left_alone(ads_on_own_redis, own_redis):
    ads, client = ads_on_own_redis, own_redis.client()
    ads.send([impression(1, "a")])
    worker = ads.worker()
    ads.catch_up()
    client.hset(f"{ads.namespace}:meta", "format", "99")
    stored = {key: client.dump(key) for key in client.scan_iter()}
    assert worker.wait() == 1
    for output in (
        worker.output,
        *(ads.fail(*command) for command in (["optimize", "--metrics-port", 0], ["rebuild"], ["report", "ads"])),
    ):
        assert "format 99" in output
    assert stored == {key: client.dump(key) for key in client.scan_iter()}
    assert json.loads(ads.run("doctor", "--json", check=False).stdout)["checks"][0]["status"] == "problem"


if __name__ == "__main__":
    write_fixture()
