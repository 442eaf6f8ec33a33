"""Checks that the topics exist, and keep what adbandit needs of them."""

from collections.abc import Iterator, Mapping
from math import inf

from monitoring.doctor.findings import Finding
from optimizer.experiments.durations import format_duration
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.services import Services
from optimizer.stream.topics import missing_topics


def check_existence(services: Services) -> Iterator[Finding]:
    missing = missing_topics(services.log, services.topics)
    yield "ok", "Kafka answers."
    if missing == [services.topics.checkpoints]:
        risk = f"{missing[0]} is missing, so Redis holds the only copy of the counts."
        yield "warning", f"{risk} Create it, with cleanup.policy=compact."
    elif missing:
        yield "problem", f"Missing topics: {', '.join(missing)}. `adbandit apply` creates them."
        return
    experiments = services.fresh_catalog().experiments
    yield "ok", f"Experiments defined: {len(experiments):,}."
    for experiment in experiments.values():
        if experiment.unsupported:
            yield "problem", f"This release cannot serve {experiment.name!r}: {experiment.unsupported}"


def check_sources(services: Services) -> Iterator[Finding]:
    for name, source in services.catalog.sources.items():
        if services.log.partitions(source.topic):
            yield "ok", f"The source {name!r} reads {source.topic}."
        else:
            yield "problem", f"Kafka has no topic {source.topic}, which the source {name!r} reads."


def check_retention(services: Services) -> Iterator[Finding]:
    log, topics, catalog = services.log, services.topics, services.catalog
    for topic, content in ((topics.experiments, "definitions"), (topics.checkpoints, "checkpoints")):
        if log.partitions(topic) and log.config(topic).get("cleanup.policy") != "compact":
            yield "problem", f"{topic} will lose its {content}. Set its cleanup.policy to compact."
    longest = max(catalog.experiments.values(), key=lambda experiment: experiment.horizon_ms, default=UNCLAIMED)
    rejects_kept = _kept_ms(log.config(topics.rejected))
    sourced = (source.topic for source in catalog.sources.values() if log.partitions(source.topic))
    for topic in dict.fromkeys((*topics.events, *sourced)):
        config = log.config(topic)
        yield from _check_events_topic(topic, config, longest)
        if rejects_kept < _kept_ms(config):
            risk = f"{topics.rejected} expires before {topic}, so a rebuild may count rejects."
            yield "warning", f"{risk} Raise its retention.ms."


def _check_events_topic(topic: str, config: Mapping[str, str], longest: Experiment) -> Iterator[Finding]:
    kept = _kept_ms(config)
    keeps = f"{topic} keeps events for {'ever' if kept == inf else format_duration(kept)}"
    if "compact" in config.get("cleanup.policy", ""):
        yield "problem", f"{topic} is compacted, which drops events. Set its cleanup.policy to delete."
    if kept < longest.horizon_ms:
        needed = f"the {format_duration(longest.horizon_ms)} window and grace of {longest.name!r}"
        yield "problem", f"{keeps}, less than {needed}. Raise its retention.ms."
    else:
        yield "ok", f"{keeps}, which is how far back an export can go."
    if int(config.get("retention.bytes", -1)) > 0:
        yield "warning", f"{topic} also has a size limit, which may drop events sooner. Set retention.bytes to -1."


def _kept_ms(config: Mapping[str, str]) -> float:
    kept = int(config.get("retention.ms", -1))
    return inf if kept < 0 else kept
