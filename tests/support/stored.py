"""Reads a namespace's counts in the test's own process."""

from collections import Counter

from adbandit.runtime.connect import connect
from adbandit.runtime.settings import Settings
from optimizer.counts.replica import Replica

MEASURES = "impressions", "clicks", "conversions"


def services_of(cluster):
    return connect(Settings.of(kafka=cluster.kafka_address, redis=cluster.redis_url, namespace=cluster.namespace))


def stored_counts(services, name="ads"):
    experiment, replica = services.fresh_catalog().require(name), Replica(services.store)
    replica.fetch([experiment])
    return replica.counts(experiment)


def stored_breakdowns(services, name="ads"):
    """Breakdown → (label, arm, measure) → count."""
    counts, experiment = stored_counts(services, name), services.catalog.require(name)
    cells, arms = counts.cells, experiment.arms
    tables = {"slot": cells.by_slot(), "audience": cells.by_audience()}
    tables |= {feature: cells.by_value(feature) for feature in experiment.definition.context}
    days = {(str(row.day), arms[row.arm], m): getattr(row, m) for row in counts.days.rows() for m in MEASURES}
    return {"day": Counter(days)} | {
        breakdown: Counter(
            {
                (label or {"slot": 0, "audience": 0}.get(breakdown, ""), arm, measure): int(count)
                for measure in MEASURES
                for label, row in zip(table.labels, getattr(table, measure), strict=True)
                for arm, count in zip(arms, row, strict=True)
            }
        )
        for breakdown, table in tables.items()
    }
