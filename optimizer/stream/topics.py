"""The names that one namespace uses on Kafka, and the creation of its topics."""

from dataclasses import dataclass

from optimizer.stream.ports import Log

PARTITIONS = 4
_KEPT = {"retention.ms": str(30 * 86_400_000)}


@dataclass(frozen=True)
class Topics:
    # Workers read all of these. Whatever adbandit sends goes to the first.
    events: tuple[str, ...]
    decisions: str
    rejected: str
    experiments: str
    group: str

    @classmethod
    def of(cls, namespace: str) -> "Topics":
        return cls(
            events=(f"{namespace}.events",),
            decisions=f"{namespace}.decisions",
            rejected=f"{namespace}.rejected",
            experiments=f"{namespace}.experiments",
            group=f"{namespace}.optimizer",
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.events, self.decisions, self.rejected, self.experiments)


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
