"""One namespace's log, store and experiments, as every part of adbandit takes them."""

from dataclasses import dataclass
from typing import Self

from optimizer.experiments.catalog import Catalog
from optimizer.stream.ports import Clock, Log
from optimizer.stream.store import Store
from optimizer.stream.topics import Topics


@dataclass
class Services:
    """Nothing connects until it is first used. Leaving the `with` block closes everything."""

    log: Log
    store: Store
    topics: Topics
    clock: Clock

    def __post_init__(self) -> None:
        self.catalog = Catalog(self.log, self.topics.experiments)

    def fresh_catalog(self) -> Catalog:
        """Read to its end. It is empty before the first `apply`."""
        if self.log.partitions(self.topics.experiments):
            self.catalog.sync()
        return self.catalog

    def now_ms(self) -> int:
        return int(self.clock() * 1000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.catalog.close()
        self.log.close()
        self.store.close()
