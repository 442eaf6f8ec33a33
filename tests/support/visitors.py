"""Messy traffic whose impressions have an audience, a slot and a feature, and what the counts by each must be."""

import json
from collections import Counter
from zlib import crc32

from adbandit.runtime.connect import connect
from adbandit.runtime.settings import Settings
from optimizer.counts.replica import Replica
from optimizer.events.visitors import signature
from tests.support.oracle import HOUR, MINUTE
from tests.support.traffic import ARMS, messy_traffic

EXPERIMENT = {"arms": ARMS, "context": ["device"]}


def visitors_traffic(views, seed=0, now=None):
    messages = messy_traffic(views, seed, now)
    for message in messages:
        if message["type"] == "impression":
            # Taken from the id, so that copies agree.
            luck = crc32(message["id"].encode())
            message["slot"] = 1 + luck % 3
            message["context"] = {"device": ["phone", "phone", "desk", "tv"][luck // 3 % 4]}
            message["eligible"] = sorted({message["arm"], *ARMS[: luck // 12 % 4]})
    return messages


def breakdown_errors(cluster, values):
    """Stored less true counts, for each audience, slot and device where they differ. `values` are all the events."""
    settings = Settings.of(kafka=cluster.kafka_address, redis=cluster.redis_url, namespace=cluster.namespace)
    with connect(settings) as services:
        experiment, replica = services.fresh_catalog().experiments["ads"], Replica(services.store)
        replica.fetch([experiment])
        cells = replica.counts(experiment).cells
    errors = Counter()
    for by, table in (
        ("audience", cells.by_audience()),
        ("slot", cells.by_slot()),
        ("device", cells.by_value("device")),
    ):
        for measure in ("impressions", "clicks"):
            for label, row in zip(table.labels, getattr(table, measure).tolist(), strict=True):
                errors.update({(measure, by, label, arm): count for arm, count in zip(ARMS, row, strict=False)})
    for measure, shown in _counted(values):
        labels = {"audience": signature(experiment, shown["eligible"]), "slot": shown["slot"], **shown["context"]}
        errors.subtract((measure, by, label, shown["arm"]) for by, label in labels.items())
    return {key: error for key, error in errors.items() if error}


def _counted(values):
    """Each impression once, and again if it was clicked in time."""
    shown, clicked = {}, {}
    for message in map(json.loads, values):
        if message["type"] == "impression" and message["arm"] in ARMS:
            shown[message["id"]] = message
        elif message["type"] == "click":
            clicked[message["id"]] = message["ts"]
    for view, impression in shown.items():
        yield "impressions", impression
        if view in clicked and -MINUTE <= clicked[view] - impression["ts"] <= HOUR:
            yield "clicks", impression
