"""Metrics read from the store at scrape time. Every worker and server gives the same."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from monitoring.report.arms import arm_reports, total_reward
from optimizer.counts.replica import Replica
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.services import Services
from optimizer.serving.decider import Decider
from optimizer.stats.lift import lift_over_holdout
from optimizer.stream.health import StoreHealth

RENEWAL_BURST_S = 1.0
# Well within a scrape's timeout, so that a hung Redis is reported as such and not as a missing worker.
REDIS_WAIT_S = 2.0

# Name after `adbandit_`, labels after `experiment`, and help.
_PER_EXPERIMENT = {
    "cumulative_reward": ((), "The clicks, conversions or value earned so far"),
    "arm_share": (("arm",), "An ad's share of all impressions so far"),
    "arm_impressions": (("arm",), "Impressions counted"),
    "arm_clicks": (("arm",), "Clicks counted"),
    "arm_conversions": (("arm",), "Conversions counted"),
    "arm_value": (("arm",), "The value of clicks and conversions, less refunds"),
    "arm_probability": (("arm",), "The share of traffic that an ad is being served now"),
    "arm_budget_used": (("arm",), "An ad's impressions over its budget"),
    "uncounted_events": (("outcome",), "Events read but in no ad's counts"),
    "conflicting_clicks": ((), "Duplicate clicks that brought another value than the first"),
    "lift": (("bound",), "Reward per impression over the holdout's, minus 1, with a 95% interval"),
    "holdout_lopsided": ((), "1 if the holdout's share of the impressions is not the one that is set"),
    "experiment_unsupported": ((), "1 if this release cannot serve the experiment"),
}


class StoredMetrics(Collector):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._replica = Replica(services.store)
        self._decider = Decider(self._replica, services.clock, RENEWAL_BURST_S)
        self._experiments: list[Experiment] = []
        self._one_scrape = Lock()
        self._reader = ThreadPoolExecutor(1, "metrics")
        self._reading: Future[StoreHealth] | None = None

    def describe(self) -> list[GaugeMetricFamily]:
        """Keeps the registry from scraping at start-up."""
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with self._one_scrape:
                families = self._families(self._read())
        except AdbanditError, TimeoutError:
            # Old figures would pass for current ones, so the charts get a gap.
            families = []
        yield GaugeMetricFamily("adbandit_redis_up", "Whether this scrape could read Redis", bool(families))
        yield from families

    def _read(self) -> StoreHealth:
        """Fails at once while an earlier scrape's read still hangs, so that scrapes never queue up."""
        if self._reading and not self._reading.done():
            raise TimeoutError
        self._reading = self._reader.submit(self._fetch)
        return self._reading.result(REDIS_WAIT_S)

    def _fetch(self) -> StoreHealth:
        before, self._experiments = self._experiments, list(self._services.catalog.experiments.values())
        ended = {experiment.token for experiment in before} - {experiment.token for experiment in self._experiments}
        self._replica.forget(ended)
        self._decider.forget(ended)
        self._replica.fetch([*self._experiments, UNCLAIMED])
        return self._services.store.health()

    def _families(self, health: StoreHealth) -> list[GaugeMetricFamily]:
        self._decider.renew(self._experiments)
        families = {
            name: GaugeMetricFamily(f"adbandit_{name}", description, labels=("experiment", *labels))
            for name, (labels, description) in _PER_EXPERIMENT.items()
        }
        for experiment in self._experiments:
            for name, labels, value in self._samples(experiment):
                families[name].add_metric((experiment.name, *labels), value)
        unclaimed = self._replica.counts(UNCLAIMED).events
        families["uncounted_events"].add_metric(("", "rejected"), unclaimed["rejected"])
        return [
            *families.values(),
            GaugeMetricFamily("adbandit_skipped_records", "Records of sources that are not ours", unclaimed["skipped"]),
            GaugeMetricFamily("adbandit_redis_memory_bytes", "Memory that Redis uses", health.used_bytes),
            GaugeMetricFamily("adbandit_redis_memory_limit_bytes", "Its maxmemory, or 0", health.limit_bytes),
            GaugeMetricFamily("adbandit_redis_fullest_ratio", "The fullest primary's use of its limit", health.fullest),
            GaugeMetricFamily("adbandit_remembered_ids", "Ids held for the dedupe and join", health.remembered_ids),
        ]

    def _samples(self, experiment: Experiment) -> Iterator[tuple[str, tuple[str, ...], float]]:
        counts, ads = self._replica.counts(experiment), experiment.definition.ads
        arms = arm_reports(experiment, counts, self._decider.serving_shares(experiment), self._services.now_ms())
        yield "cumulative_reward", (), total_reward(arms)
        for arm in arms:
            for field in ("share", "impressions", "clicks", "conversions", "value", "probability"):
                yield f"arm_{field}", (arm.arm,), getattr(arm, field)
            if arm.arm in ads and (budget := ads[arm.arm].budget):
                yield "arm_budget_used", (arm.arm,), arm.impressions / budget
        for outcome, count in counts.uncounted.items():
            yield "uncounted_events", (outcome,), count
        yield "conflicting_clicks", (), counts.events["conflicting"]
        yield "experiment_unsupported", (), bool(experiment.unsupported)
        lift, no_lift = lift_over_holdout(experiment, counts)
        # An experiment that has ended can no longer be put right, so it raises no alert.
        yield "holdout_lopsided", (), no_lift == "lopsided" and not experiment.archived
        for bound in ("estimate", "low", "high") if no_lift is None else ():
            yield "lift", (bound,), getattr(lift, bound)
