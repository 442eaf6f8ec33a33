"""A Redis that drops replies, forgets, fills up and goes back in time."""

from contextlib import closing

import pytest

from tests.faults.sabotage import ANSWERING, LEARNING
from tests.support.cluster import eventually, request
from tests.support.oracle import Oracle, answers, assert_exact, figures
from tests.support.proxy import ReplyDropper
from tests.support.traffic import ARMS, messy_traffic


@pytest.fixture
def ads(ads_on_own_redis):
    return ads_on_own_redis


def send_and_wait(ads, seed):
    ads.send(messy_traffic(1000, seed))
    ads.catch_up()


def wait_until_exact(ads):
    expected = Oracle.of(ads, "ads", ARMS).expected()
    eventually(lambda: figures(ads.report("ads")) == expected)


def test_a_dropped_reply_sends_the_script_twice(ads, own_redis):
    with closing(ReplyDropper(own_redis.port)) as proxy:
        ads.worker(ADBANDIT_REDIS=proxy.url)
        send_and_wait(ads, 0)
        for seed, marker in enumerate([LEARNING, ANSWERING], 1):
            proxy.drop_reply_to(marker)
            send_and_wait(ads, seed)
        assert proxy.dropped == 2
    assert_exact(ads, ARMS)


def test_a_worker_that_alone_cannot_reach_redis_gives_up_its_partitions(ads, own_redis):
    with closing(ReplyDropper(own_redis.port)) as proxy:
        ads.worker(ADBANDIT_REDIS=proxy.url)
        send_and_wait(ads, 0)
    own_redis.client().client_kill_filter(_type="normal")
    ads.worker()
    send_and_wait(ads, 1)
    assert_exact(ads, ARMS)


def test_script_flush(ads, own_redis):
    ads.worker()
    send_and_wait(ads, 0)
    own_redis.client().script_flush()
    send_and_wait(ads, 1)
    assert_exact(ads, ARMS)


def test_a_full_redis_is_waited_out(ads, own_redis):
    worker = ads.worker()
    send_and_wait(ads, 0)
    own_redis.client().config_set("maxmemory", 100_000)
    ads.send(messy_traffic(1000, 1))
    eventually(lambda: not worker.is_ready)
    assert ads.report("ads")["impressions"] < 1000
    own_redis.client().config_set("maxmemory", 0)
    ads.catch_up()
    assert worker.ready().output.count("is full") == 1
    assert_exact(ads, ARMS)


@pytest.mark.parametrize("more_traffic", [False, True])
def test_a_restart_from_an_older_snapshot(ads, own_redis, more_traffic):
    worker = ads.worker()
    send_and_wait(ads, 0)
    own_redis.client().save()
    send_and_wait(ads, 1)
    own_redis.kill()
    eventually(lambda: not worker.is_ready)
    own_redis.start()
    if more_traffic:
        send_and_wait(ads, 2)
    wait_until_exact(ads)
    assert all(len(arms) == 1 for arms in answers(ads).values())
    assert worker.output.count("not available") == 1


def test_flushall_loses_neither_counts_nor_a_pause(ads, own_redis):
    ads.run("pause", "ads", "a")
    worker = ads.worker()
    send_and_wait(ads, 0)
    rejections = len(ads.read("rejected"))
    own_redis.client().flushall()
    wait_until_exact(ads)
    ads.send(request(f"later-{number}") for number in range(200))
    ads.catch_up()
    given = answers(ads)
    assert len(given) == 1200
    assert all(arms in (["b"], ["c"]) for arms in given.values())
    assert len(ads.read("rejected")) == rejections
    assert "Redis lacks" in worker.output


def test_a_report_says_when_redis_has_lost_data(ads, own_redis):
    ads.send(messy_traffic(100))
    ads.drain()
    own_redis.client().flushall()
    assert "the counts are short" in ads.report("ads")["notices"][0]
    assert "Redis lacks" in ads.run("doctor", check=False).stdout


def test_a_redis_that_evicts_is_refused(ads, own_redis):
    own_redis.client().config_set("maxmemory", "100mb", "maxmemory-policy", "allkeys-lru")
    assert "noeviction" in ads.fail("optimize", "--metrics-port", 0)
    doctor = ads.run("doctor", check=False)
    assert doctor.returncode == 1
    assert "Set maxmemory-policy to noeviction" in doctor.stdout
    assert "Set appendonly yes" in doctor.stdout
