"""Redis can be rebuilt from what Kafka retains."""

import time

import pytest

from tests.support.cluster import click, impression, request
from tests.support.oracle import Oracle, answers, assert_exact
from tests.support.traffic import ARMS, messy_traffic


@pytest.fixture
def ads(ads_on_own_redis):
    return ads_on_own_redis


def test_a_rebuild_answers_old_requests_never_and_waiting_ones_once(ads, own_redis):
    ads.send(messy_traffic(2000))
    ads.drain()
    ads.send([request("waiting")])
    own_redis.client().flushall()
    ads.run("rebuild")
    assert "waiting" not in answers(ads)
    ads.drain()
    assert not assert_exact(ads, ARMS)["notices"]
    assert all(len(arms) == 1 for arms in answers(ads).values())


def test_a_rebuild_under_running_workers_leaves_one_state(ads, own_redis):
    ads.worker(), ads.worker()
    ads.send(messy_traffic(10_000))
    rebuild = ads.start("rebuild")
    seed = 0
    while rebuild.popen.poll() is None:
        ads.send(messy_traffic(50, seed := seed + 1))
        time.sleep(0.05)
    assert rebuild.wait() == 0, rebuild.output
    ads.send(messy_traffic(500, seed + 1))
    ads.catch_up()
    ads.drain()
    assert_exact(ads, ARMS)
    assert len({key.split(b":")[1] for key in own_redis.client().keys("*:*:*")}) == 1


def test_a_rebuild_keeps_the_counts_however_much_has_expired(ads, own_redis):
    ads.send((impression(number, "a") for number in range(50)), partition=0)
    ads.drain()
    ads.expire(0, before=20)
    for _ in range(2):
        ads.run("rebuild")
        report = ads.report("ads")
        assert (report["impressions"], report["counted_since"]) == (50, None)
        own_redis.client().flushall()


def test_a_partial_log_with_no_checkpoint_needs_the_option(ads, own_redis):
    ads.send((impression(number, "a") for number in range(50)), partition=0)
    worker = ads.worker()
    ads.catch_up()
    worker.kill()
    ads.expire(0, before=20)
    own_redis.client().flushall()
    assert "--accept-loss" in ads.fail("optimize", "--metrics-port", 0)
    assert "20 records" in ads.fail("rebuild")
    ads.run("rebuild", "--accept-loss")
    ads.drain()
    report = ads.report("ads")
    assert report["impressions"] == 30
    assert any("complete only since" in notice for notice in report["notices"])


def test_a_rebuild_takes_the_counts_to_a_cluster(ads, redis_cluster):
    ads.send(messy_traffic(1000), partition=0)
    ads.send([click("early"), impression("shown", "a")], partition=1)
    ads.drain()
    ads.send([impression("early", "b"), click("shown"), *messy_traffic(100, seed=1)], partition=2)
    oracle = Oracle.of(ads, "ads", ARMS)
    ads.expire(0, before=1000)
    ads.env["ADBANDIT_REDIS"] = ads.redis_url = redis_cluster.url
    ads.run("rebuild")
    ads.drain()
    oracle.assert_equals(ads.report("ads"))


def test_a_first_start_on_an_old_topic_says_since_when_it_counts(ads):
    ads.send((impression(number, "a") for number in range(50)), partition=0)
    ads.expire(0, before=20)
    ads.drain()
    report = ads.report("ads")
    assert report["impressions"] == 30
    assert report["counted_since"]


def test_clicks_counted_before_the_reward_became_value_survive_a_rebuild(ads):
    ads.send([impression(1, "a"), click(1)])
    ads.drain()
    ads.apply(ads={"arms": ARMS, "reward": "value"})
    ads.send([impression(2, "a"), click(2, value=2.5), impression(3, "a"), click(3)])
    ads.drain()
    ads.run("rebuild")
    report = ads.report("ads")
    assert (report["clicks"], report["reward"], report["events"]["rejected"]) == (3, 2.5, 0)
