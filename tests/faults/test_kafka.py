"""A Kafka that restarts, grows, forgets, and holds records in awkward orders."""

import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.support.cluster import Cluster, click, eventually, get, impression
from tests.support.oracle import HOUR, MINUTE, assert_exact
from tests.support.servers import Kafka
from tests.support.traffic import ARMS, messy_traffic

CLIENTS = ["kafka-python", "confluent"]


def test_the_broker_is_killed_and_restarted(redis, namespace, tmp_path):
    with (
        Kafka() as kafka,
        Cluster(kafka.address, redis.url, namespace, tmp_path) as first,
        Cluster(kafka.address, redis.url, f"{namespace}-2", tmp_path, kafka_client="confluent") as second,
    ):
        workers = []
        for ads in (first, second):
            ads.apply(ads={"arms": ARMS})
            workers.append(ads.worker().ready())
        for ads in (first, second):
            ads.send(messy_traffic(20_000))
        kafka.kill()
        eventually(lambda: not any(worker.is_ready for worker in workers))
        kafka.start()
        for ads, worker in zip((first, second), workers, strict=True):
            ads.send(messy_traffic(1000, seed=1))
            ads.catch_up()
            assert_exact(ads, ARMS)
            assert worker.ready().output.count("Waiting for it") == 1, worker.output


@pytest.mark.parametrize("client", CLIENTS)
def test_partitions_are_added(ads, client):
    ads.worker("--kafka-client", client)
    ads.send(messy_traffic(500))
    ads.catch_up()
    ads.administer("create_partitions", [NewPartitions(ads.events, 6)])
    eventually(lambda: len(ads.admin().list_topics(ads.events, 10).topics[ads.events].partitions) == 6)
    ads.send(messy_traffic(500, seed=1), partition=5, producer=ads.producer())
    ads.catch_up()
    assert_exact(ads, ARMS)


@pytest.mark.parametrize("client", CLIENTS)
def test_transactions_with_aborts_and_a_trailing_marker(ads, client):
    producer = ads.producer(**{"transactional.id": ads.namespace})
    producer.init_transactions(60)
    for seed, end in enumerate(
        [producer.abort_transaction, producer.commit_transaction] * 2 + [producer.abort_transaction]
    ):
        producer.begin_transaction()
        ads.send(messy_traffic(300, seed), producer=producer)
        end(60)
    worker = ads.worker("--kafka-client", client)
    ads.catch_up()
    lag = 'adbandit_consumer_lag{partition="%d",topic="%s"} 0.0'
    eventually(lambda: all(lag % (number, ads.events) in get(f"{worker.url}/metrics")[1] for number in range(4)))
    assert worker.stop() == 0
    ads.drain("--kafka-client", client)
    assert assert_exact(ads, ARMS)["impressions"] < 600


def test_a_partition_hours_behind_after_downtime_longer_than_the_window(ads):
    start = int(time.time() * 1000) - 10 * HOUR
    for hour in range(10):
        views = [f"{hour}-{number}" for number in range(4000)]
        ads.send([impression(view, "a") for view in views], partition=0, timestamp=start + hour * HOUR)
        # The clicks' partition is long, so the worker reads it hours behind the impressions'.
        clicks = [click(view, padding="x" * 500) for view in views]
        ads.send(clicks, partition=1, timestamp=start + hour * HOUR + 59 * MINUTE)
    ads.drain()
    assert assert_exact(ads, ARMS)["clicks"] == 40_000


def test_a_click_waits_for_its_impression_and_an_old_one_becomes_an_orphan(ads):
    def fates(name):
        return {fate: count for fate, count in ads.report(name)["events"].items() if count}

    ads.apply(ads={"arms": ARMS, "window": "1h"}, brief={"arms": ARMS, "window": "1s", "grace": "1s"})
    ads.send([click("early")], partition=0)
    ads.drain()
    assert fates("ads") == {"waiting": 1}
    ads.send([impression("early", "b")], partition=1)
    ads.drain()
    report = assert_exact(ads, ARMS)
    assert (report["clicks"], fates("ads")) == (1, {})
    ads.send([click("gone", "brief")], partition=2)
    eventually(lambda: ads.drain() and fates("brief") == {"orphan": 1})


@pytest.mark.parametrize("new_length", [4, 400])
def test_a_recreated_topic_stops_the_worker(ads, new_length):
    ads.send(impression(f"old-{number}", "a") for number in range(40))
    worker = ads.worker()
    ads.catch_up()
    ads.administer("delete_topics", [ads.events])
    eventually(lambda: "topic" in ads.apply(ads={"arms": ARMS}))
    ads.send((impression(f"new-{number}", "b") for number in range(new_length)), producer=ads.producer())
    assert worker.wait() == 1
    assert "was deleted and recreated" in worker.output
    assert "--accept-loss" in worker.output
    ads.drain("--accept-loss")
    report = ads.report("ads")
    assert [arm["impressions"] for arm in report["arms"]] == [40, new_length, 0]
    assert "recreated" in report["notices"][0]
    ads.run("rebuild")
    assert ads.report("ads")["impressions"] == 40 + new_length


def test_retention_passing_the_stored_offset_stops_the_worker(ads):
    ads.send((impression(number, "a") for number in range(10)), partition=0)
    ads.drain()
    ads.send((impression(number, "b") for number in range(10, 50)), partition=0)
    ads.expire(0, before=35)
    message = ads.fail("optimize", "--metrics-port", 0)
    assert "25 records" in message
    assert "--accept-loss" in message
    assert ads.report("ads")["impressions"] == 10
    ads.drain("--accept-loss")
    report = ads.report("ads")
    assert report["impressions"] == 25
    assert report["counted_since"]
    assert "25 records" in report["notices"][0]
