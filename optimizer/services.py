"""One namespace's log, store and experiments, as every part of adbandit takes them."""

from dataclasses import dataclass
from typing import Self

from optimizer.events.avro import Registry
from optimizer.experiments.catalog import Catalog
from optimizer.stream.delivery import DeliveryStore
from optimizer.stream.ports import Clock, Log, Partition
from optimizer.stream.progress import Progress
from optimizer.stream.scan import partitions_of
from optimizer.stream.store import Store
from optimizer.stream.topics import Topics


@dataclass
class Services:
    """Nothing connects until it is first used. Leaving the `with` block closes everything."""

    log: Log
    store: Store
    topics: Topics
    clock: Clock
    delivery: DeliveryStore
    registry: Registry | None = None

    def __post_init__(self) -> None:
        self.catalog = Catalog(self.log, self.topics.experiments)

    def fresh_catalog(self) -> Catalog:
        """Read to its end. It is empty before the first `apply`."""
        if self.catalog.partition or self.log.partitions(self.topics.experiments):
            self.catalog.sync()
        return self.catalog

    def partitions(self) -> list[Partition]:
        """All that workers read. A source whose topic does not exist yet has none."""
        sources = self.catalog.sources.items()
        of_sources = [p._replace(source=name) for name, source in sources for p in self.log.partitions(source.topic)]
        return partitions_of(self.log, *self.topics.events) + of_sources

    def progress(self, store: Store | None = None) -> Progress:
        """Of the live state, unless a draft is given."""
        return Progress.of(self.log, store or self.store, self.topics.group, self.partitions())

    def now_ms(self) -> int:
        return int(self.clock() * 1000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.catalog.close()
        self.log.close()
        self.store.close()
        if self.registry:
            self.registry.close()
