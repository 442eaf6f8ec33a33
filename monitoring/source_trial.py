"""Tries sources on their topics' latest records, and says what would be made of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, Literal

from msgspec import Struct

from optimizer.encoding import encode
from optimizer.errors import Unusable
from optimizer.events.admit import admit
from optimizer.events.codecs import Experiments
from optimizer.events.mapping import FieldMapping, Skipped
from optimizer.events.sources import record_reader
from optimizer.experiments.definitions import Document
from optimizer.experiments.errors import NotFound, suggestion
from optimizer.experiments.experiment import Experiment
from optimizer.experiments.proposals import as_applied
from optimizer.experiments.source import MAX_PATH_DEPTH
from optimizer.services import Services
from optimizer.stream.ports import Log, Records
from optimizer.stream.scan import scan

EXAMPLES = 3
SHOWN_LENGTH = 600
Outcome = Literal["event", "skipped", "rejected"]


class Reading(Struct):
    """One record, and the event that it gives or the reason why it gives none."""

    origin: str
    record: Any
    outcome: Outcome
    result: Any


class Trial(Struct):
    source: str
    topic: str
    records: int
    events: int
    skipped: int
    rejected: int
    examples: list[Reading]
    # A sentence for each path of the source that no record has.
    missing: list[str]


def try_sources(services: Services, document: Document, limit: int) -> list[Trial]:
    """As if the document's experiments had been applied."""
    experiments: dict[str, Experiment] = dict(services.fresh_catalog().experiments)
    for name, definition in document.experiments.items():
        experiment = as_applied(experiments, name, definition)
        experiments[experiment.name] = experiment
    trials = []
    for name, source in document.sources.items():
        mapping = FieldMapping(source)
        readings = list(_read(services, mapping, experiments, _latest(services.log, source.topic, limit)))
        by_outcome = [[r for r in readings if r.outcome == outcome] for outcome in ("event", "skipped", "rejected")]
        events, skipped, rejected = map(len, by_outcome)
        examples = [example for each in by_outcome for example in _examples(each)]
        missing = _missing_paths(mapping, [reading.record for reading in readings])
        trials.append(Trial(name, source.topic, len(readings), events, skipped, rejected, examples, missing))
    return trials


def describe(trial: Trial) -> str:
    if not trial.records:
        return f"{trial.source}: {trial.topic} holds no records yet."
    lines = [
        f"{trial.source}: of the latest {trial.records:,} records in {trial.topic}, {trial.events:,} would be events, "
        f"{trial.skipped:,} skipped and {trial.rejected:,} rejected."
    ]
    for reading in trial.examples:
        result = _shown(reading.result) if reading.outcome == "event" else reading.result
        lines += [f"  {reading.origin}  {_shown(reading.record)}", f"    -> {reading.outcome}: {result}"]
    return "\n".join([*lines, *(f"  {sentence}" for sentence in trial.missing)])


def _latest(log: Log, topic: str, limit: int) -> list[Records]:
    if not (partitions := log.partitions(topic)):
        raise NotFound(f"Kafka has no topic {topic}.")
    starts, ends = log.starts(partitions), log.ends(partitions)
    each = -(-limit // (sum(starts[p] < ends[p] for p in partitions) or 1))
    with closing(log.reader()) as reader:
        return list(scan(reader, {p: max(starts[p], ends[p] - each) for p in partitions}, ends))


def _read(
    services: Services, mapping: FieldMapping, experiments: Experiments, batches: Sequence[Records]
) -> Iterator[Reading]:
    read_record = record_reader(mapping.source, services.registry)
    for records in batches:
        for offset, time, value in zip(records.offsets, records.times.tolist(), records.values, strict=True):
            origin, record = f"{records.partition}@{offset}", None
            try:
                record = read_record(value) if value else None
                event = mapping.read(record, experiments) if value else Skipped("it has no value")
                if isinstance(event, Skipped):
                    yield Reading(origin, record, "skipped", event.why)
                else:
                    admit(event, experiments, time, services.now_ms())
                    yield Reading(origin, record, "event", event)
            except Unusable as unusable:
                is_ours = unusable.reason != "unknown_experiment"
                yield Reading(origin, record, "rejected" if is_ours else "skipped", unusable.detail)


def _examples(readings: Sequence[Reading]) -> list[Reading]:
    """The latest few, each with another result."""
    return list({encode(reading.result): reading for reading in readings}.values())[-EXAMPLES:]


def _missing_paths(mapping: FieldMapping, records: Sequence[Any]) -> list[str]:
    """Fields are looked for in the records that pass `where`, since a topic's other records may have any."""
    passing = [record for record in records if mapping.dropped(record) is None]
    uses = [("where", path, records) for path in mapping.source.where]
    uses += [(field, path, passing or records) for field, path in mapping.source.fields.items()]
    return [
        f"`{path}` is missing from every record, and `{use}` needs it.{_nearest(path, among)}"
        for use, path, among in uses
        if any(among) and all(mapping.value_at(record, path) is None for record in among)
    ]


def _nearest(path: str, records: Sequence[Any]) -> str:
    return suggestion(path, {found for record in records[-100:] for found in _paths_in(record, MAX_PATH_DEPTH)})


def _paths_in(record: object, depth: int) -> Iterator[str]:
    for key, value in record.items() if isinstance(record, Mapping) and depth else ():
        step = key.replace(".", r"\.")
        yield from [f"{step}.{below}" for below in _paths_in(value, depth - 1)] or [step]


def _shown(value: object) -> str:
    text = encode(value).decode()
    return text if len(text) <= SHOWN_LENGTH else f"{text[:SHOWN_LENGTH]}…"
