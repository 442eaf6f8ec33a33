"""Checks Redis: its role, its settings, and whether the traffic will fit."""

from collections.abc import Iterator

import numpy as np

from monitoring.doctor.findings import Finding
from optimizer.counts.history import History
from optimizer.counts.replica import Replica
from optimizer.services import Services
from optimizer.stream.health import StoreHealth, refuse_eviction

NEARLY_FULL = 0.8
# With its share of the ids that have expired but are not yet swept.
BYTES_PER_ID = 38 * 1.25
# The current rate is that of the last hour, or of as much of it as has had traffic.
LONGEST_SPAN_MS = 3_600_000
SHORTEST_SPAN_MS = 10_000


def check_server(services: Services) -> Iterator[Finding]:
    health = services.store.health()
    if int(health.version.partition(".")[0]) < 7:
        yield "problem", f"Redis {health.version} is too old. Upgrade to 7.0 or newer."
    cluster = f" as a cluster of {health.primaries} primaries" if health.primaries > 1 else ""
    using = f"using {_mib(health.used_bytes)} for" if health.used_bytes else "holding"
    yield "ok", f"Redis {health.version} answers{cluster}, {using} {health.remembered_ids:,} ids."
    if health.is_replica:
        yield "problem", "Redis is a read-only replica. Give --redis its primary, or the Sentinels that watch it."
        return
    # These write nothing, but are refused wherever a write would be: for want of rights, memory, replicas or a disk.
    services.store.answer([], {})
    services.store.append({})
    if health.append_only is None:
        yield "warning", "Redis does not let us run INFO, so check yourself that its maxmemory-policy is not allkeys-*."
    else:
        yield from _check_settings(health)


def _check_settings(health: StoreHealth) -> Iterator[Finding]:
    if health.append_only:
        yield "ok", "Redis keeps an append-only file."
    else:
        yield (
            "warning",
            "Redis keeps no append-only file, so a restart means relearning from Kafka. Set appendonly yes.",
        )
    if health.fullest > NEARLY_FULL:
        yield "warning", f"Redis is {health.fullest:.0%} full. Raise maxmemory, or workers will wait."
    refuse_eviction(health)
    yield "ok", "Redis evicts none of the counts."


def project_memory(services: Services) -> Iterator[Finding]:
    health, now = services.store.health(), services.now_ms()
    experiments = list(services.catalog.experiments.values())
    replica = Replica(services.store)
    replica.fetch(experiments)
    recent = [_recent_impressions(replica.counts(experiment).history, now) for experiment in experiments]
    if not (impressions := sum(count for count, _ in recent)):
        return
    # Totals and the rows of files are counted without being remembered by id.
    with_ids = min(health.remembered_ids / impressions, 1)
    rates = [with_ids * count / span_ms for count, span_ms in recent]
    needed = BYTES_PER_ID * sum(rate * e.horizon_ms for rate, e in zip(rates, experiments, strict=True))
    message = f"At the current {sum(rates) * 1000:,.1f} impressions a second, ids will take {_mib(needed)} in Redis"
    if health.limit_bytes and needed > NEARLY_FULL * health.limit_bytes:
        advice = "Raise maxmemory, add primaries, or shorten the experiments' `grace`."
        yield "warning", f"{message}, which may use {_mib(health.limit_bytes)}. {advice}"
    elif needed:
        yield "ok", f"{message}."


def _recent_impressions(history: History, now: int) -> tuple[float, int]:
    """How many there were, and in how many milliseconds."""
    since = now - LONGEST_SPAN_MS
    recent = history.ends > since
    starts, ends = history.starts[recent], history.ends[recent]
    inside = np.minimum((ends - since) / (ends - starts), 1)
    span_ms = now - max(int(starts.min(initial=now)), since)
    return float(history.sizes[recent] @ inside), max(span_ms, SHORTEST_SPAN_MS)


def _mib(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"
