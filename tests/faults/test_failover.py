"""Brokers that restart in turn, and Redis primaries that fail over or give away their slots, while traffic flows."""

import itertools

import pytest

from tests.support.cluster import Cluster, eventually
from tests.support.oracle import assert_exact
from tests.support.servers import KafkaCluster, RedisCluster, RedisPair, Sentinel
from tests.support.stored import services_of
from tests.support.traffic import ARMS, messy_traffic


@pytest.mark.timeout(400)
def test_a_rolling_restart_and_a_worker_that_joins_and_leaves(redis, namespace, tmp_path):
    with (
        KafkaCluster() as brokers,
        Cluster(brokers.address, redis.url, namespace, tmp_path) as first,
        Cluster(brokers.address, redis.url, f"{namespace}-2", tmp_path, kafka_client="confluent") as second,
    ):
        both = first, second
        for ads in both:
            ads.apply(ads={"arms": ARMS})
        workers = [ads.worker().ready() for ads in both]
        coordinator = brokers.coordinator(first.group)
        for seed, broker in enumerate(sorted(brokers.nodes, key=lambda node: node is not coordinator)):
            for ads in both:
                ads.send(messy_traffic(2000, seed))
            brokers.restart(broker)
        for ads, worker in zip(both, workers, strict=True):
            assert ads.worker().ready().stop() == 0
            ads.send(messy_traffic(500, seed=9))
            ads.catch_up()
            assert_exact(ads, ARMS)
            worker.ready()


@pytest.mark.parametrize("kind", [RedisPair, Sentinel])
def test_a_worker_follows_its_primary(kafka, namespace, tmp_path, kind):
    with kind() as servers, Cluster(kafka.address, servers.url, namespace, tmp_path) as ads:
        ads.apply(ads={"arms": ARMS})
        worker = ads.worker().ready()
        ads.send(messy_traffic(3000))
        servers.fail_over()
        ads.send(messy_traffic(500, seed=1))
        ads.catch_up()
        if kind is RedisPair:
            ads.env["ADBANDIT_REDIS"] = servers.primary().url
        # Sentinel's failover follows a crash, which loses what the replica had not received.
        assert_exact(ads, ARMS, redis_lost_data=kind is Sentinel)
        worker.ready()


def test_what_a_deposed_primary_took_is_learned_again(kafka, namespace, tmp_path):
    with Sentinel() as servers, Cluster(kafka.address, servers.url, namespace, tmp_path) as ads:
        ads.apply(ads={"arms": ARMS})
        worker = ads.worker().ready()
        ads.send(messy_traffic(1000))
        ads.catch_up()
        servers.depose(meanwhile=lambda: ads.send(messy_traffic(500, seed=1)))
        with services_of(ads) as services:
            eventually(lambda: not any(services.progress().lags.values()))
        ads.catch_up()
        assert_exact(ads, ARMS, redis_lost_data=True)
        worker.ready()


def test_a_cluster_moves_a_slot_and_loses_a_primary(kafka, namespace, tmp_path):
    with RedisCluster(replicas=True) as servers, Cluster(kafka.address, servers.url, namespace, tmp_path) as ads:
        ads.apply(ads={"arms": ARMS, "context": ["device"]})
        worker = ads.worker().ready()
        ads.send(messy_traffic(1000))
        ads.catch_up()
        assert all(primary.client().dbsize() > 100 for primary in servers.primaries())
        slot, rounds = servers.slots_in_use()[-1], itertools.count(1)
        servers.move_slot(slot, servers.nodes[0], midway=lambda: ads.send(messy_traffic(200, next(rounds))))
        ads.send(messy_traffic(3000, next(rounds)))
        servers.fail_over(servers.nodes[0], crash=True)
        ads.send(messy_traffic(500, next(rounds)))
        ads.catch_up()
        assert_exact(ads, ARMS, redis_lost_data=True)
        worker.ready()
