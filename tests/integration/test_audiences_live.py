"""Sites with targeting, slots and context, served through real Kafka and through HTTP with default settings."""

import json
from contextlib import closing

import numpy as np
import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support import sites
from tests.support.cluster import click, eventually
from tests.support.http import client_of

SITES = {"two": sites.TWO_AUDIENCES, "equal": sites.EQUAL_IN_SLOTS, "devices": sites.DEVICES, "thirty": sites.TARGETED}
VISITORS = {"two": 400, "equal": 100, "devices": 150, "thirty": 600}
ROUNDS, BOOST = 8, 4


class OverKafka:
    def __init__(self, cluster):
        self.cluster, self.send, topic = cluster, cluster.send, f"{cluster.namespace}.decisions"
        self.consumer = Consumer(
            {"bootstrap.servers": cluster.kafka_address, "group.id": "site", "fetch.wait.max.ms": 10}
        )
        numbers = self.consumer.list_topics(topic, 30).topics[topic].partitions
        self.consumer.assign([TopicPartition(topic, number, 0) for number in numbers])

    def decide(self, requests):
        self.send({"type": "request", **request} for request in requests)
        found = {}

        def all_answered():
            for record in self.consumer.consume(10_000, 0.02):
                decision = json.loads(record.value())
                found[decision.get("request", decision["id"]), decision.get("slot", 1)] = decision
            return [found[key] for key in wanted] if found.keys() >= set(wanted) else None

        wanted = [(request["id"], slot + 1) for request in requests for slot in range(request.get("slots", 1))]
        return eventually(all_answered, every=0)

    def close(self):
        self.consumer.close()


class OverHttp:
    def __init__(self, cluster):
        self.client = client_of(cluster.server())

    def decide(self, requests):
        answers = (self.client.post("/v1/decide", json=request).raise_for_status().json() for request in requests)
        return [decision for answer in answers for decision in answer.get("decisions", [answer])]

    def send(self, events):
        self.client.post("/v1/events", json=events).raise_for_status()

    def close(self):
        self.client.close()


@pytest.mark.parametrize("transport", [OverKafka, OverHttp])
def test_a_site_that_only_sends_its_decisions_back_gets_the_right_ads_and_report(cluster, transport):
    cluster.apply(**{name: site.table for name, site in SITES.items()})
    cluster.worker().ready()
    rng, views = np.random.default_rng(0), {name: [] for name in SITES}
    with closing(transport(cluster)) as caller:
        for _ in range(ROUNDS):
            for name, site in SITES.items():
                new = sites.visit(site, caller.decide, rng, name, VISITORS[name], BOOST)
                clicks = [click(view.decision["id"], name) for view in new if view.clicked]
                caller.send([view.decision | {"type": "impression"} for view in new] + clicks)
                views[name] += new
            cluster.catch_up()

    reports = {name: cluster.report(name) for name in SITES}
    for name, report in reports.items():
        assert (report["impressions"], report["clicks"]) == (
            len(views[name]),
            sum(view.clicked for view in views[name]),
        )
    for name in ("two", "devices", "thirty"):
        assert sites.share_of_best(views[name][-len(views[name]) // 4 :]) > 0.6, name
    for name, best in (("two", "A"), ("thirty", "ad4")):
        assert reports[name]["best_arm"] == best
        assert reports[name]["winner"] in (None, best)
    assert reports["equal"]["winner"] is None
