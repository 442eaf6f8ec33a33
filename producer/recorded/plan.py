"""What a file adds to the ones sent before it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from optimizer.counts.facts import MICROS
from optimizer.events.messages import Context, Totals
from optimizer.experiments.experiment import Experiment
from producer.files.options import Unclear
from producer.recorded.ledger import Entry, Views

# Whether rows that resemble earlier ones stand for the same events, or for more of them.
Overlap = Literal["replace", "add"]
# The encoded events of one row, which must stay in order.
RowEvents = list[bytes]


@dataclass(frozen=True)
class Target:
    """Where and how a file's rows are sent."""

    experiment: Experiment
    source: str
    overlap: Overlap | None
    # Rows with no time all get this one, or a file that is sorted by ad would seem to show its ads in turn.
    now_ms: int

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.experiment.definition.timezone)

    def correction(
        self, seq: int, arm: str, change: Iterable[int], context: Context | None, ts: float | None
    ) -> Totals:
        """`change` is in impressions, clicks, conversions, and millionths of value."""
        impressions, clicks, conversions, micros = change
        totals = Totals(self.experiment.name, arm, impressions, clicks, micros / MICROS, conversions, context or None)
        return replace(totals, correction=True, ts=ts or self.now_ms, source=f"{self.source}-corrections", seq=seq)


@dataclass
class Plan:
    """Totals are sent from the ledger's entries. A log's rows are too many to keep there, so `events` has them."""

    new_rows: int = 0
    # A sentence on the rows that were sent before and have changed since.
    changes: str = ""
    entries: Iterable[Entry] = ()
    views: Iterable[Views] = ()
    events: Iterator[RowEvents] = field(default_factory=lambda: iter(()))
    # How many rows `events` holds for each source.
    rows_by_source: dict[str, int] = field(default_factory=dict)


def cannot_tell(target: Target, reason: str, likeliest: Overlap) -> Unclear:
    return Unclear(
        f"It is not clear whether this file repeats what was sent to {target.experiment.name!r} before: {reason}. "
        "Nothing was sent. Pass --overlap replace if it covers the same traffic, or --overlap add if it is more.",
        {"overlap": likeliest},
    )
