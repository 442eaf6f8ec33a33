"""Creates the topics that are missing."""

from optimizer.model.durations import parse_duration
from optimizer.model.topics import Topics
from optimizer.ports import Log

PARTITIONS = 4
_KEPT = {"retention.ms": str(parse_duration("30d"))}


def missing_topics(log: Log, topics: Topics) -> list[str]:
    return [name for name in topics.names if not log.partitions(name)]


def ensure_topics(log: Log, topics: Topics) -> list[str]:
    """Returns the names created. Needs the right to create topics only if one is missing."""
    # Rejects are kept as long as events, because a replay needs to know which events they were.
    configs = {topics.experiments: {"cleanup.policy": "compact"}, topics.decisions: {}}
    missing = missing_topics(log, topics)
    for name in missing:
        log.create(name, PARTITIONS, configs.get(name, _KEPT))
    return missing
