"""The names that one namespace uses on Kafka."""

from dataclasses import dataclass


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
