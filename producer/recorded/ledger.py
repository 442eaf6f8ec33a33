"""The ledger: what `produce` has sent to an experiment. It is kept in Kafka, where every run can read it."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

import lz4.block
import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from optimizer.events.messages import Totals
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.scan import scan
from producer.files.spool import Spool

# One row of a log. `arm`, `user` and `id` are hashes, and zero stands for a blank. `source` and `row` say how it was
# sent, and `own_id` whether its events carry the file's id. A later view with the same `source` and `row` amends it.
VIEW = np.dtype(
    [
        *[("time", "<i8"), ("arm", "<u4"), ("user", "<u4"), ("id", "<u8")],
        *[("source", "<u8"), ("row", "<u4"), ("own_id", "?")],
        *[("clicks", "u1"), ("conversions", "<u2"), ("micros", "<i8")],
    ]
)
Views = NDArray[np.void]

RECORD_BYTES = 72_000
RECORDS_PER_FLUSH = 100


class Subject(Struct, frozen=True, array_like=True):
    """What a row of totals is about: an ad, a period in the file's own times, and each feature's value."""

    arm: str
    start: int
    end: int
    context: tuple[tuple[str, str], ...]


class Entry(Struct, array_like=True):
    """Totals as they were sent. A log's late click is sent as totals too, and has no subject."""

    totals: Totals
    subject: Subject | None = None


class Part(Struct, tag=True):
    run: str
    views: bytes = b""
    entries: list[Entry] = []


class Import(Struct, tag=True):
    """Follows its run's parts, before any event is sent. It stands only if exactly `after` imports stood before it."""

    run: str
    after: int
    digest: str
    source: str
    views: int


class Finished(Struct, tag=True):
    """Kafka has acknowledged every event of this run."""

    run: str


_decode = msgspec.msgpack.Decoder(Part | Import | Finished).decode


class Ledger:
    def __init__(self, services: Services, experiment: Experiment) -> None:
        self._log = services.log
        # Empty where we may not create the topic. The ledger then lasts for this run only.
        self.partitions = self._log.partitions(services.topics.checkpoints)[-1:]
        # The token changes with a reset, which so starts an empty ledger.
        self._prefix = f"file:{experiment.token}:".encode()
        self._position = self._log.starts(self.partitions) if self.partitions else {}
        self._parts = Spool[Part]()
        self._finished: set[str] = set()
        self.imports: list[Import] = []
        self._read()

    @property
    def unfinished(self) -> list[Import]:
        """These were interrupted, or are still running."""
        return [one for one in self.imports if one.run not in self._finished]

    def views(self) -> Iterator[Views]:
        parts = self._parts_of(self.imports)
        return (np.frombuffer(lz4.block.decompress(part.views), VIEW) for part in parts if part.views)

    def entries(self, imports: Iterable[Import]) -> Iterator[Entry]:
        return (entry for part in self._parts_of(imports) for entry in part.entries)

    def begin(self, digest: str, source: str, count: int, views: Iterable[Views], entries: Iterable[Entry]) -> bool:
        """Records an import of `count` new views. False means that another run got in first, and this one is void."""
        new = Import(secrets.token_hex(8), len(self.imports), digest, source, count)
        self._write(chain(_view_parts(new.run, views), _entry_parts(new.run, entries)))
        self._write([new])
        self._read()
        return new in self.imports

    def finish(self, imports: Iterable[Import]) -> None:
        self._write(Finished(one.run) for one in imports)

    def _parts_of(self, imports: Iterable[Import]) -> Iterator[Part]:
        runs = {one.run for one in imports}
        return (part for part in (self._parts if runs else ()) if part.run in runs)

    def _read(self) -> None:
        if not self.partitions:
            return
        ends = self._log.ends(self.partitions)
        with closing(self._log.reader()) as reader:
            for value in chain.from_iterable(records.values for records in scan(reader, self._position, ends)):
                if value and value.startswith(self._prefix):
                    self._take(_decode(value[len(self._prefix) :]))
        self._position = ends

    def _take(self, record: Part | Import | Finished) -> None:
        if isinstance(record, Part):
            self._parts.append(record)
        elif isinstance(record, Finished):
            self._finished.add(record.run)
        elif record.after == len(self.imports):
            self.imports.append(record)

    def _write(self, records: Iterable[Part | Import | Finished]) -> None:
        if not self.partitions:
            for record in records:
                self._take(record)
            return
        with closing(self._log.writer()) as writer:
            for number, record in enumerate(records, 1):
                # The topic is compacted, so a record lasts only if no other has its key.
                key = self._prefix + secrets.token_hex(8).encode()
                writer.send(self.partitions[0], [self._prefix + msgspec.msgpack.encode(record)], key)
                if number % RECORDS_PER_FLUSH == 0:
                    writer.flush()
            writer.flush()


def _view_parts(run: str, blocks: Iterable[Views]) -> Iterator[Part]:
    size = RECORD_BYTES // VIEW.itemsize
    for views in blocks:
        for start in range(0, len(views), size):
            yield Part(run, lz4.block.compress(views[start : start + size].tobytes()))


def _entry_parts(run: str, entries: Iterable[Entry]) -> Iterator[Part]:
    part, size = Part(run), 0
    for entry in entries:
        part.entries.append(entry)
        size += len(msgspec.msgpack.encode(entry))
        if size > RECORD_BYTES:
            yield part
            part, size = Part(run), 0
    if part.entries:
        yield part
