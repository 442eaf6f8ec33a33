"""One HTTP server's own metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector


class ServerMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        # Fresh and stale. Plain numbers, because a Counter's lock would be a noticeable part of a decision.
        self.decisions = [0, 0]
        events = Counter("adbandit_http_events", "Events posted, by outcome", ["outcome"], registry=registry)
        self.accepted, self.unavailable = events.labels("accepted"), events.labels("unavailable")
        self.dropped = Counter("adbandit_dropped_decisions", "Decisions not written to Kafka", registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily("adbandit_http_decisions", "Decisions served over HTTP", labels=["state"])
        for state, count in zip(("fresh", "stale"), self.decisions, strict=True):
            family.add_metric([state], count)
        yield family
