"""Draining the same impressions and clicks as adbandit's own messages, as Segment's JSON, and as Avro."""

import json
import random
import resource
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from io import BytesIO

import fastavro
from confluent_kafka.admin import NewTopic

from benchmarks.bench import ARMS, compared, timed
from tests.support.cluster import click, impression
from tests.support.registry import Registry

EVENTS = 1_000_000
SOURCES = """
[sources.views]
topic = "{topic}-views"
type = "impression"
format = "{format}"
where = {{ event = "Ad Viewed" }}
[sources.views.fields]
id = "properties.impression_id"
experiment = "properties.campaign"
arm = "properties.creative_id"
ts = "timestamp"

[sources.clicks]
topic = "{topic}-clicks"
type = "click"
format = "{format}"
fields = {{ id = "properties.impression_id", ts = "timestamp" }}
"""
BROWSER = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X) AppleWebKit/605.1.15"


def _track(event, view, arm, time):
    """About 400 bytes as JSON."""
    return {
        "type": "track",
        "event": event,
        "messageId": f"ajs-{view}{view}",
        "timestamp": time.isoformat(),
        "context": {"ip": "192.0.2.1", "userAgent": BROWSER, "device": {"type": "mobile"}},
        "properties": {"impression_id": view, "campaign": "ads", "creative_id": arm},
    }


def _schema_of(value, name="track"):
    if isinstance(value, str):
        return "string"
    return {"type": "record", "name": name, "fields": [{"name": k, "type": _schema_of(v, k)} for k, v in value.items()]}


def _fill(cluster, registry, views):
    """Writes a topic of views and one of clicks in each form. Returns what their names start with."""
    rng, now = random.Random(1), datetime.now(UTC)
    shown = [(f"{rng.getrandbits(64):016x}", rng.choice(ARMS)) for _ in range(views)]
    schema = _schema_of(_track("", "", "", now))
    frame, parsed = (
        b"\0" + registry.register("t", {"schema": json.dumps(schema)})["id"].to_bytes(4),
        fastavro.parse_schema(schema),
    )

    def as_avro(record):
        fastavro.schemaless_writer(buffer := BytesIO(), parsed, record)
        return frame + buffer.getvalue()

    ts, prefix = int(now.timestamp() * 1000), cluster.namespace
    for kind, event, some in (("views", "Ad Viewed", shown), ("clicks", "Ad Clicked", shown[::20])):
        forms = {
            "own": (impression(*each, ts=ts) if kind == "views" else click(each[0], ts=ts) for each in some),
            "json": (_track(event, *each, now) for each in some),
            "avro": (as_avro(_track(event, *each, now)) for each in some),
        }
        for form, records in forms.items():
            cluster.administer("create_topics", [NewTopic(topic := f"{prefix}-{form}-{kind}", 4, 1)])
            cluster.send(records, topic=topic)
    return prefix


def _cpu_seconds(bench):
    """Of the commands that have ended, and of Redis."""
    used, redis = resource.getrusage(resource.RUSAGE_CHILDREN), bench.redis.client().info("cpu")
    return used.ru_utime + used.ru_stime + redis["used_cpu_user"] + redis["used_cpu_sys"]


def _drain(bench, registry, form, prefix, views):
    """Seconds, and CPU seconds."""
    topic = f"{prefix}-{form}"
    with bench.cluster(**({"events_topic": f"{topic}-views,{topic}-clicks"} if form == "own" else {})) as cluster:
        cluster.env |= registry.settings
        file = cluster.directory / "sources.toml"
        sources = "" if form == "own" else SOURCES.format(topic=topic, format=form)
        file.write_text(f"[experiments.ads]\narms = {json.dumps(ARMS)}\n{sources}")
        cluster.run("apply", file)
        before = _cpu_seconds(bench)
        cost = timed(cluster.drain), _cpu_seconds(bench) - before
        report = cluster.report("ads")
        assert (report["impressions"], report["clicks"]) == (views, -(-views // 20))
    return cost


def run(bench):
    views = int(EVENTS * bench.scale / 1.05)
    with ExitStack() as stack:
        registry = stack.enter_context(Registry(bench.directory))
        tiny, whole = ((_fill(stack.enter_context(bench.cluster()), registry, size), size) for size in (1, views))

        def net(form):
            """Events a second and CPU µs an event, less what it takes to start and stop."""
            costs = zip(_drain(bench, registry, form, *tiny), _drain(bench, registry, form, *whole), strict=True)
            seconds, cpu = (all_of_it - start for start, all_of_it in costs)
            return views * 1.05 / seconds, cpu / (views * 1.05) * 1e6

        found = bench.medians(**{form: partial(net, form) for form in ("own", "json", "avro")})
    for form, name, target in (("json", "A JSON source", 0.7), ("avro", "An Avro source", None)):
        yield compared(name, "events/s", found[form][0], found["own"][0], "Own messages", target)
        yield compared(f"{name}, CPU", "µs an event", found[form][1], found["own"][1], "Own messages", None, True)
