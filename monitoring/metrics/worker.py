"""One worker's own metrics, fed by the results of its steps."""

import time
from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from optimizer.stream.ports import Clock, Partition
from optimizer.worker.step import StepResult

OUTCOMES = ("request", "impression", "click", "conversion", "duplicate", "waiting", "rejected")
# A worker that has neither read a record nor been up to date for this long fails its health check.
STUCK_AFTER_S = 30
BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_BUCKETS_MS = np.array(BUCKETS_S) * 1000


class WorkerMetrics(Collector):
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._plain = registry = CollectorRegistry()
        self._clock = clock
        self._progressed_at = clock()
        self._is_connected = False
        events = Counter("adbandit_events", "Records handled, by outcome", ["outcome"], registry=registry)
        self._events = {outcome: events.labels(outcome) for outcome in OUTCOMES}
        self._batch = Histogram("adbandit_batch_seconds", "From poll to publish", buckets=BUCKETS_S, registry=registry)
        self._committed = Gauge("adbandit_last_commit_timestamp_seconds", "The last commit to Redis", registry=registry)
        self._lag: dict[Partition, int] = {}
        # Counted with numpy, because a Histogram takes longer to observe a request than we take to answer it.
        self._latencies = np.zeros(len(BUCKETS_S) + 1, np.int64)
        self._latency_sum = 0.0

    def is_healthy(self) -> bool:
        return self._clock() - self._progressed_at < STUCK_AFTER_S

    def is_ready(self) -> bool:
        return self._is_connected and self.is_healthy()

    def stepped(self, result: StepResult) -> None:
        is_up_to_date = result.lag is not None and not any(result.lag.values())
        if result.records or result.is_restoring or is_up_to_date:
            self._progressed_at = self._clock()
        if result.lag is not None:
            self._lag = result.lag
        if result.committed_at is None:
            return
        self._is_connected = True
        self._committed.set(result.committed_at)
        if result.records:
            self._batch.observe(result.seconds)
        for outcome, count in result.outcomes.items():
            if count:
                self._events[outcome].inc(count)
        if len(result.request_times):
            waits = np.maximum(result.committed_at * 1000 - result.request_times, 0)
            self._latencies += np.bincount(_BUCKETS_MS.searchsorted(waits), minlength=len(self._latencies))
            self._latency_sum += float(waits.sum()) / 1000

    def stalled(self) -> None:
        self._is_connected = False

    def collect(self) -> Iterator[Metric]:
        yield from self._plain.collect()
        lag = GaugeMetricFamily("adbandit_consumer_lag", "Records not yet read", labels=("topic", "partition"))
        for partition, records in self._lag.items():
            lag.add_metric((partition.topic, str(partition.number)), records)
        yield lag
        buckets = zip((*map(str, BUCKETS_S), "+Inf"), accumulate(self._latencies.tolist()), strict=True)
        description = "From a request's record time until its decision was acknowledged"
        yield HistogramMetricFamily("adbandit_decision_latency_seconds", description, list(buckets), self._latency_sum)
