"""The names that one namespace uses on Kafka, and the creation of its topics."""

import logging
from dataclasses import dataclass

from optimizer.errors import AdbanditError, CatalogLost, Unavailable
from optimizer.stream.ports import Log

logger = logging.getLogger(__name__)

PARTITIONS = 4
_KEPT = {"retention.ms": str(30 * 86_400_000)}


@dataclass(frozen=True)
class Topics:
    # Workers read all of these. Whatever adbandit sends goes to the first.
    events: tuple[str, ...]
    decisions: str
    rejected: str
    experiments: str
    # Holds checkpoints in its first partition, and what was sent of each file in its last.
    checkpoints: str
    group: str

    @classmethod
    def of(cls, namespace: str) -> Topics:
        return cls(
            events=(f"{namespace}.events",),
            decisions=f"{namespace}.decisions",
            rejected=f"{namespace}.rejected",
            experiments=f"{namespace}.experiments",
            checkpoints=f"{namespace}.checkpoints",
            group=f"{namespace}.optimizer",
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.events, self.decisions, self.rejected, self.experiments, self.checkpoints)


def missing_topics(log: Log, topics: Topics) -> list[str]:
    return [name for name in topics.names if not log.partitions(name)]


def ensure_topics(log: Log, topics: Topics) -> list[str]:
    """Returns the names created. Needs the right to create topics only if one is missing."""
    compacted = {"cleanup.policy": "compact"}
    configs = {
        topics.experiments: compacted,
        topics.decisions: {},
        # Kafka compacts only closed segments.
        topics.checkpoints: compacted | {"segment.ms": "600000", "delete.retention.ms": "3600000"},
    }
    created = missing_topics(log, topics)
    for name in list(created):
        try:
            # Rejects are kept as long as events, because a replay needs to know which events they were.
            log.create(name, 2 if name == topics.checkpoints else PARTITIONS, configs.get(name, _KEPT))
        except AdbanditError as error:
            if name != topics.checkpoints or isinstance(error, Unavailable):
                raise
            logger.warning("%s. Until that topic exists, Redis holds the only copy of the counts.", error)
            created.remove(name)
    return created


def resume_topics(log: Log, topics: Topics) -> None:
    """For workers and servers, which must not mistake a lost topic of experiments for a first start."""
    if not log.partitions(topics.experiments) and log.group_offsets(topics.group, log.partitions(topics.events[0])):
        raise CatalogLost(
            f"The topic {topics.experiments} was deleted, and the experiments' definitions and pauses with it. "
            "Run `adbandit apply` for each experiment, pause what was paused, and start adbandit again."
        )
    ensure_topics(log, topics)
