"""The experiments and sources, as recorded in their compacted topic."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from threading import RLock

from optimizer.encoding import DECODE_ERRORS, encode
from optimizer.errors import CatalogLost
from optimizer.experiments.errors import NotFound, suggestion
from optimizer.experiments.experiment import Experiment
from optimizer.experiments.names import spelling
from optimizer.experiments.records import (
    ExperimentRevision,
    Record,
    Retired,
    Revision,
    SourceRevision,
    decode_record,
)
from optimizer.experiments.source import Source
from optimizer.experiments.state import State
from optimizer.stream.ports import Log, Partition, Reader, Writer
from optimizer.stream.scan import partitions_of, scan

logger = logging.getLogger(__name__)

# A reset, a deletion or a change to a source returns only after this long. A worker that has read the topic
# within it therefore knows of any that an event was sent after, and need not read it for every batch.
NOTICE_S = 0.2


class Catalog:
    """Follows the topic. Only its first partition is used, which gives all changes one order.

    `experiments` and `sources` are replaced, never changed in place, so any thread may read them at any time.
    """

    def __init__(self, log: Log, topic: str) -> None:
        self.experiments: dict[str, Experiment] = {}
        self.sources: dict[str, Source] = {}
        # None until the topic has been read.
        self.partition: Partition | None = None
        # Held while the topic is read or written, and from planning a change until it is settled.
        self.lock = RLock()
        self._log = log
        self._topic = topic
        self._reader: Reader | None = None
        self._writer: Writer | None = None
        self._position = 0
        self._state = State()
        self._read_at = -math.inf

    def sync(self) -> set[str]:
        """Read the topic to its end. Returns the keys of the revisions that took effect.

        Raises `CatalogLost` if it is no longer the topic that was read before.
        """
        with self.lock:
            started, (partition, end) = time.monotonic(), self._end()
            if partition == self.partition and end == self._position:
                self._read_at = started
                return set()
            # Read first, so that an outage part way leaves the state as it was.
            records = list(self._read(partition, self._position, end))
            winners = self._state.absorb(records)
            sources = {record.source for record in winners if isinstance(record, SourceRevision)}
            experiments = {record.experiment for record in winners if not isinstance(record, SourceRevision)}
            self.sources = _updated(self.sources, sources, self._state.source)
            self.experiments = _updated(self.experiments, experiments, self._state.experiment)
            self.partition, self._position, self._read_at = partition, end, started
            return {record.key for record in winners if isinstance(record, Revision)}

    def sync_for_events(self) -> None:
        """Call it after reading events, and before counting them."""
        if time.monotonic() - self._read_at >= NOTICE_S:
            self.sync()

    def require(self, name: str) -> Experiment:
        experiments = self.experiments
        if found := experiments.get(spelling(name, experiments)):
            return found
        raise NotFound(f"There is no experiment named {name!r}.{suggestion(name, experiments)}")

    def take_ended(self) -> set[str]:
        """The tokens of the generations that were reset or deleted since the last call. It never blocks."""
        if not self.lock.acquire(blocking=False):
            return set()
        ended, self._state.ended = self._state.ended, set()
        self.lock.release()
        return ended

    def last_revision(self, name: str) -> ExperimentRevision:
        """Blank for a name that was never used. That of a deleted experiment is read back from the topic."""
        if self.partition and (version := self._state.deleted.get(name)):
            for record in self._read(self.partition, 0, self._position):
                if isinstance(record, ExperimentRevision) and (record.experiment, record.version) == (name, version):
                    return record
            # It was created again just now, and the deletion compacted away. What is made from this will lose.
            return ExperimentRevision(name)
        return self._state.experiments.get(name) or ExperimentRevision(name)

    @property
    def source_revisions(self) -> Mapping[str, SourceRevision]:
        """Also of the sources that were removed."""
        return self._state.sources

    def retirements(self, revision: ExperimentRevision) -> list[Retired]:
        return [Retired(revision.experiment, revision.generation, arm) for arm in self._state.once_retired(revision)]

    def write(self, records: Sequence[Revision | Retired], deleted_keys: Sequence[str] = ()) -> None:
        """Returns once Kafka has them. Whether a revision won is for `sync` to say."""
        with self.lock:
            partition = self.partition or self._end()[0]
            self._writer = self._writer or self._log.writer()
            for record in records:
                self._writer.send(partition, [encode(record)], record.key.encode())
            for key in deleted_keys:
                self._writer.send(partition, [None], key.encode())
            self._writer.flush()
            if any(map(self._needs_notice, records)):
                time.sleep(NOTICE_S)

    def close(self) -> None:
        for client in (self._reader, self._writer):
            if client:
                client.close()

    def _needs_notice(self, record: Revision | Retired) -> bool:
        if isinstance(record, ExperimentRevision):
            known = self._state.experiments.get(record.experiment)
            return record.generation != (known.generation if known else 0)
        return isinstance(record, SourceRevision)

    def _end(self) -> tuple[Partition, int]:
        if self.partition is None:
            partition = partitions_of(self._log, self._topic)[0]
            return partition, self._log.ends([partition])[partition]
        if self._log.partitions(self._topic)[:1] == [self.partition]:
            end = self._log.ends([self.partition])[self.partition]
            # Where topics have no ids, only an end that has moved back shows that this is another topic.
            if end >= self._position:
                return self.partition, end
        raise CatalogLost(
            f"The topic {self._topic} was deleted or recreated, and the experiments' definitions and pauses with it. "
            "Run `adbandit apply` for each experiment, pause what was paused, and start adbandit again."
        )

    def _read(self, partition: Partition, start: int, end: int) -> Iterator[Record]:
        start = max(start, self._log.starts([partition])[partition])
        self._reader = self._reader or self._log.reader()
        for records in scan(self._reader, {partition: start}, {partition: end}):
            for value in filter(None, records.values):
                try:
                    yield decode_record(value)
                except DECODE_ERRORS as error:
                    logger.warning("Skipped a record in %s that this release cannot read: %s", self._topic, error)


def _updated[T](current: dict[str, T], names: set[str], build: Callable[[str], T | None]) -> dict[str, T]:
    if not names:
        return current
    updated = dict(current)
    for name in sorted(names):
        if (built := build(name)) is None:
            updated.pop(name, None)
        else:
            updated[name] = built
    return updated
