"""The records of the experiments topic.

A revision holds the whole state of one experiment or source, and the next version after the one it was made from.
Of two with the same version, the first in the topic wins. Each has a key of its own, so compaction never puts a
loser in the winner's place. Writers delete the revisions that have lost or been replaced.
"""

import secrets
from typing import Any

import msgspec
from msgspec import Struct

from optimizer.encoding import encode
from optimizer.experiments.experiment import Change
from optimizer.stream.ports import Partition

FORMAT = 2


def new_key() -> str:
    return secrets.token_hex(12)


class Revision(Struct, kw_only=True, omit_defaults=True):
    version: int = 0
    # Empty where no revision has been written yet.
    key: str = ""
    # A plain table, which a newer release may fill with keys unknown here. None marks a deletion.
    definition: dict[str, Any] | None = None
    format: int = FORMAT


class ExperimentRevision(Revision, tag="experiment"):
    """`Experiment` explains the fields."""

    experiment: str
    paused: frozenset[str] = frozenset()
    archived: bool = False
    generation: int = 0
    created_at: int = 0
    remembers_from: int = 0
    holdout_since: int = 0
    first_offsets: tuple[tuple[Partition, int], ...] = ()
    roster: tuple[str, ...] = ()
    # Removed features are still named here, so that one that is declared again gets its old place.
    feature_places: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()


class SourceRevision(Revision, tag="source"):
    source: str
    # The definition that it had when it was removed.
    removed: dict[str, Any] | None = None


class Retired(Struct, tag="retired"):
    """An ad was once listed. There is no limit to these, so they cannot be part of a revision."""

    experiment: str
    generation: int
    arm: str

    @property
    def key(self) -> str:
        return encode(self).decode()


# Format 1 wrote the next three. They have no version, and each changes a part of an experiment.
class Defined(Struct, tag="definition"):
    experiment: str
    definition: dict[str, Any]
    retired: tuple[str, ...] = ()


class Paused(Struct, tag="pause"):
    experiment: str
    arm: str
    paused: bool


class Archived(Struct, tag="archive"):
    experiment: str
    archived: bool


Record = ExperimentRevision | SourceRevision | Retired | Defined | Paused | Archived
decode_record = msgspec.json.Decoder(Record).decode
