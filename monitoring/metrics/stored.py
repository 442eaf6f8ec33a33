"""Metrics read from the store at scrape time. Every worker and server gives the same."""

from collections.abc import Iterator
from threading import Lock

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from monitoring.report.report import arm_reports, total_reward
from optimizer.counts.evidence import evidence_of
from optimizer.counts.replica import Replica
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.services import Services
from optimizer.serving.decider import Decider
from optimizer.stats.lift import lift_over_holdout

RENEWAL_BURST_S = 1.0

# Name after `adbandit_`, labels after `experiment`, and help.
_PER_EXPERIMENT = {
    "cumulative_reward": ((), "Clicks, or their value, earned so far"),
    "arm_share": (("arm",), "An ad's share of all impressions so far"),
    "arm_impressions": (("arm",), "Impressions counted"),
    "arm_clicks": (("arm",), "Clicks counted"),
    "arm_probability": (("arm",), "The share of traffic that an ad is being served now"),
    "uncounted_events": (("outcome",), "Events read but in no ad's counts"),
    "lift": (("bound",), "Reward per impression over the holdout's, minus 1, with a 95% interval"),
}


class StoredMetrics(Collector):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._replica = Replica(services.store)
        self._decider = Decider(self._replica, services.clock, RENEWAL_BURST_S)
        self._one_scrape = Lock()

    def describe(self) -> list[GaugeMetricFamily]:
        """Keeps the registry from scraping at start-up."""
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with self._one_scrape:
                families = self._read()
        except AdbanditError:
            # A gap in the charts is true; old figures would not be.
            families = []
        yield GaugeMetricFamily("adbandit_redis_up", "Whether this scrape could read Redis", bool(families))
        yield from families

    def _read(self) -> list[GaugeMetricFamily]:
        experiments = list(self._services.catalog.experiments.values())
        health = self._services.store.health()
        self._replica.fetch([*experiments, UNCLAIMED])
        self._decider.renew(experiments)
        families = {
            name: GaugeMetricFamily(f"adbandit_{name}", description, labels=("experiment", *labels))
            for name, (labels, description) in _PER_EXPERIMENT.items()
        }
        for experiment in experiments:
            for name, labels, value in self._samples(experiment):
                families[name].add_metric((experiment.name, *labels), value)
        families["uncounted_events"].add_metric(("", "rejected"), self._replica.counts(UNCLAIMED).uncounted["rejected"])
        return [
            *families.values(),
            GaugeMetricFamily("adbandit_redis_memory_bytes", "Memory that Redis uses", health.used_bytes),
            GaugeMetricFamily("adbandit_redis_memory_limit_bytes", "Its maxmemory, or 0", health.limit_bytes),
            GaugeMetricFamily("adbandit_remembered_ids", "Ids held for the dedupe and join", health.remembered_ids),
        ]

    def _samples(self, experiment: Experiment) -> Iterator[tuple[str, tuple[str, ...], float]]:
        counts = self._replica.counts(experiment)
        evidence = evidence_of(counts, experiment.definition.reward, self._services.now_ms())
        arms = arm_reports(experiment, counts, evidence, self._decider.serving_shares(experiment))
        yield "cumulative_reward", (), total_reward(arms)
        for arm in arms:
            for field in ("share", "impressions", "clicks", "probability"):
                yield f"arm_{field}", (arm.arm,), getattr(arm, field)
        for outcome, count in counts.uncounted.items():
            yield "uncounted_events", (outcome,), count
        if (lift := lift_over_holdout(counts, evidence.valued)) and lift.estimate is not None:
            for bound in ("estimate", "low", "high"):
                yield "lift", (bound,), getattr(lift, bound)
