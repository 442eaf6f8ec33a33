"""Folds the records of the experiments topic into experiments and sources."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from optimizer.experiments.checks import check_definition, check_source
from optimizer.experiments.experiment import Definition, Experiment, token_of
from optimizer.experiments.records import (
    FORMAT,
    Archived,
    Defined,
    ExperimentRevision,
    Paused,
    Record,
    Retired,
    SourceRevision,
)
from optimizer.experiments.source import Source

logger = logging.getLogger(__name__)


class State:
    """Every reader reaches the same state, whether or not the topic was compacted before it read."""

    def __init__(self) -> None:
        self.experiments: dict[str, ExperimentRevision] = {}
        self.sources: dict[str, SourceRevision] = {}
        # The last version of each deleted experiment, which is all it takes to refuse a change made before that.
        self.deleted: dict[str, int] = {}
        # Tokens of generations that were reset or deleted.
        self.ended: set[str] = set()
        # By experiment and generation, in order.
        self._retired: dict[str, dict[int, dict[str, None]]] = {}

    def absorb(self, records: Sequence[Record]) -> list[Record]:
        """Returns those that did not lose to an earlier one."""
        names = {record.experiment for record in records if isinstance(record, ExperimentRevision)}
        before = {name: self.experiments[name].generation for name in names & self.experiments.keys()}
        winners = [record for record in records if self._absorb(record)]
        # Only the last winner may end a generation. Where compaction has removed an earlier winner, a reset that
        # lost to it seems to win until the next revision is read.
        for name, last in {r.experiment: r for r in winners if isinstance(r, ExperimentRevision)}.items():
            self.ended.update(token_of(name, number) for number in range(before.get(name, 0), last.generation))
            if current := self._retired.pop(name, {}).get(last.generation):
                self._retired[name] = {last.generation: current}
        return winners

    def experiment(self, name: str) -> Experiment | None:
        revision = self.experiments.get(name)
        if revision is None or revision.definition is None:
            return None
        definition, unsupported = _read_definition(revision.definition)
        if revision.format > FORMAT:
            unsupported = f"it is stored in format {revision.format}"
        if unsupported:
            logger.warning("A newer release defined experiment %r, so this one cannot serve it: %s", name, unsupported)
        listed = {*definition.arms, definition.fallback}
        return Experiment(
            name,
            definition,
            retired=tuple(arm for arm in self.once_retired(revision) if arm not in listed),
            paused=revision.paused,
            archived=revision.archived,
            generation=revision.generation,
            created_at=revision.created_at,
            remembers_from=revision.remembers_from,
            holdout_since=revision.holdout_since,
            first_offsets=dict(revision.first_offsets),
            roster=revision.roster,
            feature_places=tuple(f if f in definition.context else None for f in revision.feature_places),
            unsupported=unsupported,
            version=revision.version,
            changes=revision.changes,
        )

    def source(self, name: str) -> Source | None:
        if (table := self.sources[name].definition) is None:
            return None
        try:
            source = msgspec.convert(table, Source)
            check_source(source)
        except ValueError as error:
            logger.warning("A newer release defined source %r, so its records wait for one: %s", name, error)
            return None
        return source

    def once_retired(self, revision: ExperimentRevision) -> list[str]:
        """Some may have been listed again since."""
        return list(self._retired.get(revision.experiment, {}).get(revision.generation, ()))

    def _absorb(self, record: Record) -> bool:
        if isinstance(record, SourceRevision):
            last = self.sources.get(record.source)
            if won := last is None or record.version > last.version:
                self.sources[record.source] = record
            return won
        if isinstance(record, ExperimentRevision):
            return self._absorb_revision(record)
        if isinstance(record, Retired):
            self._retire(record.experiment, record.generation, record.arm)
        elif record.experiment not in self.deleted:
            self._absorb_format_1(record)
        return True

    def _absorb_revision(self, revision: ExperimentRevision) -> bool:
        name = revision.experiment
        last = self.experiments.get(name)
        if revision.version <= (last.version if last else self.deleted.get(name, 0)):
            return False
        if revision.definition is None:
            self.experiments.pop(name, None)
            self.deleted[name] = revision.version
        else:
            self.experiments[name] = revision
            self.deleted.pop(name, None)
        return True

    def _absorb_format_1(self, record: Defined | Paused | Archived) -> None:
        name = record.experiment
        # Compaction may leave a pause ahead of the definition that it applies to.
        last = self.experiments.get(name) or ExperimentRevision(name)
        if isinstance(record, Defined):
            self._retire(name, last.generation, *record.retired)
            last = replace(last, definition=record.definition, version=max(last.version, 1))
        elif isinstance(record, Paused):
            last = replace(last, paused=last.paused | {record.arm} if record.paused else last.paused - {record.arm})
        else:
            last = replace(last, archived=record.archived)
        self.experiments[name] = last

    def _retire(self, name: str, generation: int, *arms: str) -> None:
        self._retired.setdefault(name, {}).setdefault(generation, {}).update(dict.fromkeys(arms))


def _read_definition(table: dict[str, Any]) -> tuple[Definition, str | None]:
    """Where it cannot be read whole: the keys that can, which are enough to count its events, and the reason."""
    try:
        definition = msgspec.convert(table, Definition)
        check_definition(definition)
    except ValueError as error:
        return _readable_part(table), str(error).replace("`$.", "`")
    return definition, None


def _readable_part(table: dict[str, Any]) -> Definition:
    definition = Definition(())
    for field in fields(Definition):
        # A newer release may allow more arms than this one.
        expected = tuple[str, ...] if field.name == "arms" else field.type
        with suppress(KeyError, ValueError):
            fuller = replace(definition, **{field.name: msgspec.convert(table[field.name], expected)})
            check_definition(fuller)
            definition = fuller
    return definition
