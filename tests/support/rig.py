"""The real worker over the in-process log, with a clock that the test moves."""

import json
from unittest.mock import patch

import msgspec
import numpy as np

from monitoring.report.report import fetch_report
from optimizer.adapters.memory_log import MemoryLog
from optimizer.adapters.redis.delivery import RedisDeliveryStore
from optimizer.adapters.redis.store import RedisStore
from optimizer.experiments.definitions import Document, checked_definition
from optimizer.experiments.operations import Operations
from optimizer.services import Services
from optimizer.stream.scan import scan_retained
from optimizer.stream.topics import Topics, ensure_topics
from optimizer.worker.drain import Drain
from optimizer.worker.read_ahead import BATCH_RECORDS
from optimizer.worker.step import Worker
from tests.support.cluster import click, impression, request

START = 1_767_225_600.0


class Rig:
    """Uses fakeredis unless it is given a store."""

    def __init__(self, store=None, **experiments):
        self.now = START
        self.log = MemoryLog(lambda: self.now)
        store = store or RedisStore.in_process("rig")
        delivery = RedisDeliveryStore(store.connection, "rig")
        self.services = Services(self.log, store, Topics.of("rig"), lambda: self.now, delivery)
        self.operations = Operations(self.services)
        ensure_topics(self.log, self.services.topics)
        self.apply(**experiments)
        self.restart()
        self._views = 0

    @property
    def now_ms(self):
        return self.services.now_ms()

    def restart(self):
        self.worker = Worker(self.services, np.random.default_rng(0))

    def apply(self, **experiments):
        definitions = {name: checked_definition(name, table) for name, table in experiments.items()}
        return self.operations.apply(Document(definitions))[0]

    def send(self, messages, partition=0):
        values = [json.dumps(message).encode() if isinstance(message, dict) else message for message in messages]
        self.log.send(self.log.partitions("rig.events")[partition], values)

    def step(self, batch=BATCH_RECORDS):
        with patch("optimizer.worker.read_ahead.BATCH_RECORDS", batch):
            return self.worker.step(0)

    def drain(self, batch=BATCH_RECORDS):
        is_drained = Drain(self.services)
        while not is_drained(self.worker, self.step(batch)):
            pass

    def expire(self, partition):
        """What retention does, to all of a partition's records."""
        stored = self.log.stored[partition]
        stored.start = stored.end
        for column in vars(stored).values():
            if isinstance(column, list):
                column.clear()

    def records(self, suffix):
        for records in scan_retained(self.log, self.log.partitions(f"rig.{suffix}")):
            yield from zip(records.times, records.values, strict=True)

    def observe(self, arm, impressions, clicks, experiment="ads", group=None, **click_fields):
        views = range(self._views, self._views + impressions)
        self._views += impressions
        self.send(impression(view, arm, experiment, group=group) for view in views)
        self.send(click(view, experiment, **click_fields) for view in views[:clicks])
        self.drain()

    def ask(self, count=1, experiment="ads", fields=lambda number: {}):
        """The decisions for this many new requests, in order."""
        self.send(request(f"asked-{self._views + number}", experiment, **fields(number)) for number in range(count))
        self._views += count
        self.drain()
        return [json.loads(value) for _, value in list(self.records("decisions"))[-count:]]

    def report(self, experiment="ads"):
        report, _ = fetch_report(self.services, self.services.catalog.require(experiment))
        return msgspec.to_builtins(report)
