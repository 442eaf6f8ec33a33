"""Other programs' topics, on real Kafka: Segment's JSON, and Avro as confluent-kafka writes it."""

import json
import random
import time
from base64 import b64decode
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.admin import NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from optimizer.adapters.schema_registry import SchemaRegistry
from optimizer.errors import Unavailable, Unusable
from optimizer.events.avro import AvroReader
from tests.support.cluster import click, eventually, impression
from tests.support.oracle import Oracle
from tests.support.registry import PASSWORD, USER, Registry
from tests.support.traffic import ARMS

DEFINITIONS = """
[experiments.ads]
arms = {arms}
context = ["device"]

[sources.views]
topic = "{segment}"
type = "impression"
where = {{ event = "Ad Viewed" }}
[sources.views.fields]
id = "properties.impression_id"
experiment = "properties.campaign"
arm = "properties.creative_id"
ts = "timestamp"
context.device = "context.device.type"

[sources.clicks]
topic = "{segment}"
type = "click"
where = {{ event = "Ad Clicked" }}
fields = {{ id = "properties.impression_id", ts = "timestamp" }}

[sources.orders]
topic = "{orders}"
type = "conversion"
format = "avro"
fields = {{ id = "ad.view", order = "number", value = "total", ts = "placed" }}
"""
ORDER_FIELDS = [
    {"name": "number", "type": "long"},
    {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "ad", "type": ["null", {"type": "record", "name": "Ad", "fields": [{"name": "view", "type": "string"}]}]},
]
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
# The second gains a field in front, and changes the type of the total.
ORDER_SCHEMAS = [
    [*ORDER_FIELDS, {"name": "total", "type": "double"}],
    [{"name": "email", "type": "string"}, *ORDER_FIELDS, {"name": "total", "type": MONEY}],
]


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path) as running:
        yield running


class Shop:
    """Writes its own records, and keeps what they mean as adbandit's messages, for the oracle."""

    def __init__(self, cluster, registry):
        self.cluster, self.rng = cluster, random.Random(0)
        self.segment, self.orders = f"{cluster.namespace}-segment", f"{cluster.namespace}-orders"
        cluster.administer("create_topics", [NewTopic(self.segment, 4, 1), NewTopic(self.orders, 4, 1)])
        cluster.env |= registry.settings
        self.file = cluster.directory / "shop.toml"
        self.file.write_text(DEFINITIONS.format(arms=json.dumps(ARMS), segment=self.segment, orders=self.orders))
        login = {"basic.auth.user.info": f"{USER}:{PASSWORD}", "ssl.ca.location": registry.ca_file}
        self.client = SchemaRegistryClient({"url": f"https://{registry.address}"} | login)
        self.meant, self.conversions, self.value = [], Counter(), Counter()

    def track(self, event, **properties):
        return {
            "type": "track",
            "event": event,
            "timestamp": datetime.now(UTC).isoformat(),
            "context": {"ip": "192.0.2.1", "traits": {"email": "kim@example.com"}, "device": {"type": "mobile"}},
            "properties": properties,
        }

    def traffic(self, views, schema):
        """Returns the records of both topics, shuffled, with copies and with others that are not ours."""
        text = json.dumps({"type": "record", "name": "Order", "fields": ORDER_SCHEMAS[schema]})
        serialize = AvroSerializer(self.client, text, conf={"subject.name.strategy": topic_subject_name_strategy})
        tracks, orders = [], []
        for view in views:
            arm, copies = self.rng.choice(ARMS), self.rng.choice([1, 1, 1, 2])
            tracks += [self.track("Ad Viewed", impression_id=view, campaign="ads", creative_id=arm)] * copies
            tracks += [self.track("Page Viewed"), self.track("Ad Viewed", impression_id=-view, campaign="theirs")]
            self.meant += [impression(view, arm)] * copies
            if view % 5 == 0:
                tracks.append(self.track("Ad Clicked", impression_id=str(view)))
                self.meant.append(click(view))
            if view % 10 == 0:
                order = {"number": view, "placed": datetime.now(UTC), "email": "kim@example.com"}
                order["total"] = Decimal("12.25") if schema else 12.25
                orders += [order | {"ad": {"view": str(view)}}] * copies + [order | {"ad": None}]
                self.conversions[arm] += 1
        self.rng.shuffle(tracks)
        return tracks, [serialize(order, SerializationContext(self.orders, MessageField.VALUE)) for order in orders]

    def send(self, tracks, orders):
        self.cluster.send(orders, topic=self.orders)
        self.cluster.send(tracks, topic=self.segment)

    def assert_exact(self, rejected):
        now, report = time.time() * 1000, self.cluster.report("ads")
        oracle = Oracle(((now, json.dumps(message).encode()) for message in self.meant), "ads", ARMS)
        found = {a["arm"]: (a["impressions"], a["clicks"], a["conversions"], a["value"]) for a in report["arms"]}
        assert found == {
            arm: (oracle.impressions[arm], oracle.clicks[arm], self.conversions[arm], 12.25 * self.conversions[arm])
            for arm in ARMS
        }
        assert (report["events"]["rejected"], report["namespace_rejected"]) == (rejected, 0)


def test_sources_give_the_oracles_counts_through_kills_an_outage_and_a_rebuild(cluster, registry):
    shop = Shop(cluster, registry)
    shop.send(*shop.traffic(range(1, 2000), schema=0))
    cluster.send([shop.track("Ad Viewed", impression_id="no ad", campaign="ads")], topic=shop.segment)
    worker = cluster.worker().ready()
    cluster.run("apply", shop.file)
    eventually(lambda: cluster.report("ads")["impressions"])
    shop.send(*shop.traffic(range(2000, 4000), schema=0))
    worker.kill()

    later = shop.traffic(range(4000, 6000), schema=1)
    registry.outage = 503
    worker = cluster.worker()
    shop.send(*later)
    eventually(lambda: registry.refused)
    registry.outage = None
    eventually(lambda: cluster.report("ads")["impressions"] > 4000)
    worker.kill()

    cluster.drain()
    shop.assert_exact(rejected=1)
    cluster.run("rebuild")
    shop.assert_exact(rejected=1)
    rejection = cluster.read("rejected")[0]
    assert (rejection["source"], rejection["topic"]) == ("views", shop.segment)
    assert json.loads(b64decode(rejection["record"])).keys() == {
        "type",
        "id",
        "experiment",
        "arm",
        "ts",
        "context.device",
    }

    cluster.run("sources", "remove", "views")
    cluster.send([shop.track("Ad Viewed", impression_id="late", campaign="ads", creative_id="a")], topic=shop.segment)
    cluster.drain()
    shop.assert_exact(rejected=1)


def test_a_trial_shows_real_records_names_a_missing_field_and_changes_nothing(cluster, registry):
    shop = Shop(cluster, registry)
    shop.send(*shop.traffic(range(1, 21), schema=1))
    trials = json.loads(cluster.run("sources", "test", shop.file, "--json").stdout)
    assert [(trial["rejected"], trial["missing"]) for trial in trials] == [(0, [])] * 3
    assert trials[0]["events"] + trials[1]["events"] == len(shop.meant)
    shop.file.write_text(shop.file.read_text().replace("creative_id", "creative"))
    done = cluster.run("sources", "test", shop.file, check=False)
    assert "`properties.creative` is missing from every record" in done.stdout
    assert "Did you mean 'properties.creative_id'?" in done.stdout
    assert (done.returncode, "'views'" in done.stderr) == (1, True)
    assert cluster.events not in cluster.admin().list_topics(timeout=30).topics


def test_only_the_registrys_own_word_rejects_a_record(registry):
    def read(value, url=registry.url, ca_file=registry.ca_file, password=PASSWORD):
        return AvroReader(SchemaRegistry(url, ca_file, password)).read(value)

    registry.register("kind", {"schema": '{"type": "enum", "name": "Kind", "symbols": ["view", "click"]}'})
    outer = {"type": "record", "name": "Event", "fields": [{"name": "kind", "type": "Kind"}]}
    references = [{"name": "Kind", "subject": "kind", "version": 1}]
    registry.register("event", {"schema": json.dumps(outer), "references": references})
    good = b"\0\0\0\0\2\2"
    assert read(good) == {"kind": "click"}
    assert read(good, f"https://{USER}:p%40ss%3Aword@{registry.address}/", password=None) == {"kind": "click"}
    for value, message in ((b"{}", "registry's id"), (b"\0\0\0\0\7\2", "no Avro schema"), (good[:-1], "does not fit")):
        with pytest.raises(Unusable, match=message):
            read(value)
    for wrong, message in (({"password": "guess"}, "user or password"), ({"ca_file": None}, "certificate")):
        with pytest.raises(Unavailable, match=message):
            read(good, **wrong)
    for registry.outage in (404, 503):
        with pytest.raises(Unavailable, match=f"HTTP {registry.outage}"):
            read(good)
