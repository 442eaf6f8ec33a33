"""A process's copy of the stored counts, kept current by reading only what is new."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from optimizer.counts.counts import Counts
from optimizer.counts.journal import fold
from optimizer.experiments.experiment import Experiment
from optimizer.stream.store import Bookmark, Store, Tail


@dataclass(slots=True)
class _Copy:
    """Bytes stay as they came until someone asks for the counts."""

    bookmark: Bookmark = field(default_factory=Bookmark)
    snapshot: bytes = b""
    rows: list[bytes] = field(default_factory=list)
    counts: Counts | None = None


class Replica:
    """Not thread-safe. To read in another thread, pass `bookmarks` to the store there, then `absorb` here."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._copies: defaultdict[str, _Copy] = defaultdict(_Copy)

    def fetch(self, experiments: Iterable[Experiment]) -> None:
        if bookmarks := self.bookmarks(experiments):
            self.absorb(self._store.read(bookmarks))

    def bookmarks(self, experiments: Iterable[Experiment]) -> dict[str, Bookmark]:
        return {experiment.token: self._copies[experiment.token].bookmark for experiment in experiments}

    def absorb(self, tails: Mapping[str, Tail]) -> None:
        for token, tail in tails.items():
            if tail.snapshot is not None:
                self._copies[token] = _Copy(snapshot=tail.snapshot)
            copy = self._copies[token]
            copy.rows.append(tail.rows)
            copy.bookmark = tail.bookmark

    def version(self, experiment: Experiment) -> bytes:
        """Changes whenever the counts do."""
        return self._copies[experiment.token].bookmark.stamp

    def counts(self, experiment: Experiment) -> Counts:
        """As of the last fetch, with the experiment's arms first."""
        copy = self._copies[experiment.token]
        if copy.counts is None:
            copy.counts = Counts.from_snapshot(copy.snapshot) if copy.snapshot else Counts()
            copy.snapshot = b""
        copy.counts.arrange(experiment.codes.values())
        if copy.rows:
            fold(copy.counts, b"".join(copy.rows), experiment)
            copy.rows = []
        return copy.counts

    def compact(self, experiments: list[Experiment]) -> None:
        self.fetch(experiments)
        for experiment in experiments:
            snapshot = self.counts(experiment).to_snapshot()
            copy = self._copies[experiment.token]
            copy.bookmark = self._store.compact(experiment.token, copy.bookmark, snapshot)
