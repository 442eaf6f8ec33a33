"""What a release stored opens whole in every later one.

`python -m tests.integration.test_stored_format` writes the fixture for a new format. Never rewrite an old one.
"""

import gzip
import json
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest

from optimizer.adapters.redis.scripts import FORMAT
from optimizer.adapters.redis.store import RedisStore
from optimizer.experiments.switches import close, set_paused
from tests.support.cluster import click, impression
from tests.support.rig import Rig
from tests.support.servers import Redis
from tests.support.traffic import ARMS, messy_traffic

FIXTURES = Path(__file__).parent.parent / "fixtures"
TOTALS = {"type": "totals", "experiment": "ads", "arm": "c", "impressions": 900, "clicks": 9, "source": "f", "seq": 0}


class Dump(msgspec.Struct):
    now: float
    # By topic: its id, and each partition's (time, value) records.
    topics: dict[str, tuple[str, list[list[tuple[int, bytes]]]]]
    # As Redis's DUMP gives them.
    keys: dict[str, bytes]
    counts: dict


def counts_of(rig):
    reports = {name: rig.report(name) for name in ("ads", "shop")}
    fields = "arm", "impressions", "clicks", "reward", "status"
    return {
        name: [report["archived"], report["events"], [[arm[field] for field in fields] for arm in report["arms"]]]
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
        set_paused(rig.services.catalog, "ads", "a", True)
        close(rig.services.catalog, "shop")
        rig.send([*messy_traffic(60, now=rig.now_ms), TOTALS, b"junk", impression("shown", "b"), click("early")], 1)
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
    with patch("optimizer.adapters.memory_log.uuid.uuid4", side_effect=[id for id, _ in dump.topics.values()]):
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


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*.json.gz")), ids=lambda path: path.name)
def test_stored_state_opens_and_goes_on(own_redis, path):
    rig, dump = restore(path, own_redis)
    rig.drain()
    assert counts_of(rig) == dump.counts
    before = rig.report()
    rig.send([TOTALS, impression("shown", "b"), click("shown"), impression("early", "c")])
    assert rig.ask()[0]["arm"] in ("b", "c")
    after = rig.report()
    assert (after["impressions"], after["clicks"]) == (before["impressions"] + 1, before["clicks"] + 2)
    assert after["events"]["duplicate"] == before["events"]["duplicate"] + 2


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
