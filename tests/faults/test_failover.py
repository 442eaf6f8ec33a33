"""Brokers that restart in turn, and Redis primaries that fail over or give away their slots, while traffic flows."""

import pytest

from tests.support.cluster import Cluster
from tests.support.oracle import assert_exact
from tests.support.servers import KafkaCluster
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
