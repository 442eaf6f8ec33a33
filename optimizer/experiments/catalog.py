"""The experiments, as recorded in their compacted topic."""

import logging
from collections.abc import Iterable
from contextlib import closing
from difflib import get_close_matches

import msgspec
from msgspec import Struct

from optimizer.encoding import DECODE_ERRORS, encode
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.stream.ports import Log, Partition, Reader
from optimizer.stream.scan import partitions_of, scan

logger = logging.getLogger(__name__)


class Defined(Struct, tag="definition"):
    experiment: str
    definition: Definition
    retired: tuple[str, ...] = ()


class Paused(Struct, tag="pause"):
    experiment: str
    arm: str
    paused: bool


class Archived(Struct, tag="archive"):
    experiment: str
    archived: bool


Change = Defined | Paused | Archived
_decode_change = msgspec.json.Decoder(Change).decode


class Catalog:
    """Follows the topic. Only its first partition is used, which gives all changes one order.

    `experiments` is replaced, never changed in place, so other threads may read it.
    """

    def __init__(self, log: Log, topic: str) -> None:
        self.experiments: dict[str, Experiment] = {}
        self._log = log
        self._topic = topic
        self._reader: Reader | None = None
        self._partition: Partition | None = None
        self._position = 0
        # Compaction may leave a pause ahead of the definition that it applies to.
        self._definitions: dict[str, Defined] = {}
        self._paused: dict[str, set[str]] = {}
        self._archived: dict[str, bool] = {}

    def sync(self) -> None:
        """Read the topic to its end."""
        if self._partition and self._log.ends([self._partition])[self._partition] == self._position:
            return
        partition = partitions_of(self._log, self._topic)[0]
        start, ends = self._log.starts([partition])[partition], self._log.ends([partition])
        if partition == self._partition:
            start = max(start, self._position)
        self._reader = self._reader or self._log.reader()
        values = [value for records in scan(self._reader, {partition: start}, ends) for value in records.values]
        changed = {name for value in values if (name := self._absorb(value)) in self._definitions}
        self.experiments = self.experiments | {name: self._experiment(name) for name in sorted(changed)}
        self._partition, self._position = partition, ends[partition]

    def require(self, name: str) -> Experiment:
        if name not in self.experiments:
            raise AdbanditError(f"There is no experiment named {name!r}.{suggestion(name, self.experiments)}")
        return self.experiments[name]

    def record(self, changes: Iterable[Change]) -> None:
        partition = partitions_of(self._log, self._topic)[0]
        with closing(self._log.writer()) as writer:
            for change in changes:
                # Separate keys, so that compaction keeps each kind of change and none undoes another.
                key = [change.__struct_config__.tag, change.experiment, getattr(change, "arm", None)]
                writer.send(partition, [encode(change)], encode(key))
            writer.flush()
        self.sync()

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _absorb(self, value: bytes | None) -> str:
        try:
            change: Change = _decode_change(value or b"")
        except DECODE_ERRORS as error:
            logger.warning("Skipped a record in %s that adbandit did not write: %s", self._topic, error)
            return ""
        if isinstance(change, Defined):
            self._definitions[change.experiment] = change
        elif isinstance(change, Archived):
            self._archived[change.experiment] = change.archived
        elif change.paused:
            self._paused.setdefault(change.experiment, set()).add(change.arm)
        else:
            self._paused.get(change.experiment, set()).discard(change.arm)
        return change.experiment

    def _experiment(self, name: str) -> Experiment:
        defined = self._definitions[name]
        paused = frozenset(self._paused.get(name, ()))
        return Experiment(name, defined.definition, defined.retired, paused, self._archived.get(name, False))


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
