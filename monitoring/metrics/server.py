"""One HTTP server's own metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector


class ServerMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        # Plain numbers, because a Counter's lock would be a noticeable part of a decision. Fresh ones come first.
        self.decisions = [0, 0]
        self.link_visits = dict.fromkeys(("taken", "ignored", "expired", "invalid"), 0)
        events = Counter("adbandit_http_events", "Events posted, by outcome", ["outcome"], registry=registry)
        self.accepted, self.unavailable = events.labels("accepted"), events.labels("unavailable")
        self.dropped = Counter("adbandit_dropped_decisions", "Decisions not written to Kafka", registry=registry)
        self.dropped_visits = Counter(
            "adbandit_dropped_link_visits", "Visits to tracking links not written to Kafka", registry=registry
        )
        registry.register(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        decisions = CounterMetricFamily("adbandit_http_decisions", "Decisions served over HTTP", labels=["state"])
        for state, count in zip(("fresh", "stale"), self.decisions, strict=True):
            decisions.add_metric([state], count)
        visits = CounterMetricFamily("adbandit_link_visits", "Visits to tracking links", labels=["outcome"])
        for outcome, count in self.link_visits.items():
            visits.add_metric([outcome], count)
        yield from (decisions, visits)
