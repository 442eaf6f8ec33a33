"""Checks a set-up, and says what to change."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from monitoring.report.shortfall import forgotten_notice, stalled_notice
from optimizer.errors import AdbanditError
from optimizer.experiments.durations import format_duration
from optimizer.experiments.experiment import UNCLAIMED
from optimizer.services import Services
from optimizer.stream.health import refuse_eviction
from optimizer.stream.progress import describe_losses
from optimizer.stream.topics import missing_topics

NEARLY_FULL = 0.8
HIGH_LAG = 100_000

Status = Literal["ok", "warning", "problem"]
Finding = tuple[Status, str]


class Check(Struct):
    subject: str
    status: Status
    message: str


def examine(services: Services) -> list[Check]:
    def run(subject: str, check: Callable[[Services], Iterator[Finding]]) -> list[Check]:
        found: list[Check] = []
        try:
            for status, message in check(services):
                found.append(Check(subject, status, message))
        except AdbanditError as error:
            found.append(Check(subject, "problem", str(error)))
        return found

    redis, kafka = run("redis", _redis), run("kafka", _topics)
    if any(check.status == "problem" for check in kafka):
        return redis + kafka
    retention = run("retention", _retention)
    return redis + kafka + retention + (run("progress", _progress) if redis[0].status == "ok" else [])


def _redis(services: Services) -> Iterator[Finding]:
    health = services.store.health()
    if int(health.version.partition(".")[0]) < 7:
        yield "problem", f"Redis {health.version} is too old. Upgrade to 7.0 or newer."
    yield (
        "ok",
        f"Redis {health.version} answers, using {health.used_bytes >> 20:,} MiB for {health.remembered_ids:,} ids.",
    )
    if health.append_only:
        yield "ok", "Redis keeps an append-only file."
    else:
        yield (
            "warning",
            "Redis keeps no append-only file, so a restart means relearning from Kafka. Set appendonly yes.",
        )
    if health.limit_bytes and health.used_bytes > NEARLY_FULL * health.limit_bytes:
        yield (
            "warning",
            f"Redis is {health.used_bytes / health.limit_bytes:.0%} full. Raise maxmemory, or workers will wait.",
        )
    refuse_eviction(health)
    yield "ok", "Redis evicts nothing."


def _topics(services: Services) -> Iterator[Finding]:
    missing = missing_topics(services.log, services.topics)
    yield "ok", "Kafka answers."
    if missing:
        yield "problem", f"Missing topics: {', '.join(missing)}. `adbandit apply` creates them."
    else:
        yield "ok", f"All topics exist, with {len(services.fresh_catalog().experiments):,} experiments."


def _retention(services: Services) -> Iterator[Finding]:
    topics = services.topics
    if services.log.config(topics.experiments).get("cleanup.policy") != "compact":
        yield "problem", f"{topics.experiments} will lose its definitions. Set its cleanup.policy to compact."
    longest = max(services.catalog.experiments.values(), key=lambda e: e.horizon_ms, default=UNCLAIMED)
    rejects_kept = _kept_ms(services.log.config(topics.rejected))
    for topic in topics.events:
        config = services.log.config(topic)
        kept = _kept_ms(config)
        for_how_long = "for ever" if kept == float("inf") else f"for {format_duration(kept)}"
        if "compact" in config.get("cleanup.policy", ""):
            yield "problem", f"{topic} is compacted, which drops events. Set its cleanup.policy to delete."
        if kept < longest.horizon_ms:
            needed = f"the {format_duration(longest.horizon_ms)} window and grace of {longest.name!r}"
            yield (
                "problem",
                f"{topic} keeps events {for_how_long}, less than {needed}. Raise its retention.ms.",
            )
        else:
            yield "ok", f"{topic} keeps events {for_how_long}, which is how far back a rebuild can count."
        if int(config.get("retention.bytes", -1)) > 0:
            yield (
                "warning",
                f"{topic} also has a size limit, which may drop events sooner. Set retention.bytes to -1.",
            )
        if rejects_kept < kept:
            yield (
                "warning",
                f"{topics.rejected} expires before {topic}, so a rebuild may count rejects. Raise its retention.ms.",
            )


def _kept_ms(config: dict[str, str]) -> float:
    kept = int(config.get("retention.ms", -1))
    return float("inf") if kept < 0 else kept


def _progress(services: Services) -> Iterator[Finding]:
    progress = services.progress()
    if losses := progress.losses():
        yield (
            "problem",
            f"{describe_losses(losses)} To go on without them, run `adbandit optimize --accept-loss` once.",
        )
    if notice := forgotten_notice(progress):
        yield "problem", notice
    lag = sum(progress.lags.values())
    if lag > HIGH_LAG or stalled_notice(progress, services.clock()):
        yield "warning", f"The lag is {lag:,} records. Start a worker, or another one: `adbandit optimize`."
    else:
        yield "ok", f"The lag is {lag:,} records."
