"""Works out the next revision of an experiment or source. Nothing here changes anything."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from optimizer.encoding import encode
from optimizer.experiments.catalog import Catalog
from optimizer.experiments.checks import check_definition
from optimizer.experiments.definitions import table_of
from optimizer.experiments.differences import differences, source_differences
from optimizer.experiments.durations import parse_duration
from optimizer.experiments.errors import Invalid, NotFound, suggestion
from optimizer.experiments.experiment import SIGNATURE_BITS, Change, Definition, Experiment, arm_code, token_of
from optimizer.experiments.names import spelling
from optimizer.experiments.records import FORMAT, ExperimentRevision, Retired, Revision, SourceRevision, new_key
from optimizer.experiments.source import Source
from optimizer.limits import MAX_ARMS, MAX_FEATURES
from optimizer.stream.ports import Partition

CHANGES_KEPT = 100
SUMMARY_LENGTH = 300
# With its history, its pauses and its offsets, a revision must fit Kafka's default limit of 1 MB for a record.
MAX_DEFINITION_BYTES = 600_000
MAX_REVISION_BYTES = 950_000
# Remembered ids hold only this much of their experiment's token.
DISTINCT_DIGITS = 8


class Proposal(NamedTuple):
    summary: str
    # None where there is nothing to change.
    revision: Revision | None = None
    retired: Sequence[Retired] = ()
    # The keys of the records that are of no more use once the revision has won.
    replaces: Sequence[str] = ()


def revised(last: ExperimentRevision, now_ms: int, summary: str, **fields: Any) -> Proposal:
    """The next version, with these fields changed and a line added to its history."""
    if last.format > FORMAT:
        raise Invalid(f"A newer release of adbandit wrote experiment {last.experiment!r}. Use that one to change it.")
    line = summary if len(summary) <= SUMMARY_LENGTH else f"{summary[: SUMMARY_LENGTH - 1]}…"
    changes = (*last.changes, Change(now_ms, last.version + 1, line))[-CHANGES_KEPT:]
    revision = replace(last, **{"version": last.version + 1, "key": new_key(), "changes": changes, **fields})
    if len(encode(revision)) > MAX_REVISION_BYTES:
        raise Invalid(f"experiment {last.experiment!r} would no longer fit a Kafka record. List fewer ads.")
    return Proposal(summary, revision, replaces=[last.key])


def as_applied(experiments: Mapping[str, Experiment], name: str, definition: Definition) -> Experiment:
    """The experiment's name, definition and retired ads as `apply` would leave them."""
    name = spelling(name, experiments)
    old = experiments.get(name)
    definition = _respelled(definition, old)
    listed = {*definition.arms, definition.fallback}
    known = dict.fromkeys((*old.retired, *old.arms)) if old else {}
    return Experiment(name, definition, tuple(arm for arm in known if arm not in listed))


def define(catalog: Catalog, name: str, definition: Definition, now_ms: int) -> Proposal:
    old, last = catalog.experiments.get(name), catalog.last_revision(name)
    new = as_applied(catalog.experiments, name, definition)
    definition = new.definition
    try:
        _check(new, old)
    except ValueError as error:
        raise Invalid(f"experiment {name!r}: {error}") from None
    summary = "; ".join(differences(old, definition))
    if old and old.definition == definition and not old.unsupported:
        return Proposal(summary)
    roster = last.roster or (old.definition.arms if old else ())
    fields: dict[str, Any] = {
        "definition": table_of(definition),
        # Ads are often paused and then retired. Only the latest of those pauses are kept, so that there is a limit.
        "paused": last.paused.difference([arm for arm in new.retired if arm in last.paused][:-MAX_ARMS]),
        "roster": tuple(dict.fromkeys((*roster, *definition.arms)))[:SIGNATURE_BITS],
        "feature_places": _places(last.feature_places or (old.definition.context if old else ()), definition.context),
    }
    if old is None:
        fields |= {"created_at": now_ms, "generation": last.generation and _free(catalog, name, last.generation)}
    elif new.horizon_ms > old.horizon_ms:
        fields["remembers_from"] = max(old.remembers_from, now_ms - old.horizon_ms)
    if old and old.definition.holdout != definition.holdout:
        fields["holdout_since"] = now_ms
    already = set(old.retired if old else ())
    newly_retired = [Retired(name, last.generation, arm) for arm in new.retired if arm not in already]
    return revised(last, now_ms, summary, **fields)._replace(retired=newly_retired)


def end_generation(catalog: Catalog, name: str, now_ms: int, ends: Mapping[Partition, int], delete: bool) -> Proposal:
    """`ends` is where the events of the next generation begin."""
    last = catalog.last_revision(name)
    fields: dict[str, Any] = {
        "generation": _free(catalog, name, last.generation + 1),
        "first_offsets": tuple((dict(last.first_offsets) | dict(ends)).items()),
        "created_at": now_ms,
        "remembers_from": 0,
        "holdout_since": 0,
        "feature_places": (),
    }
    if delete:
        fields |= {"definition": None, "paused": frozenset(), "archived": False, "roster": (), "changes": ()}
    proposal = revised(last, now_ms, "delete" if delete else "reset the counts", **fields)
    return proposal._replace(replaces=[*proposal.replaces, *(retired.key for retired in catalog.retirements(last))])


def define_source(catalog: Catalog, name: str, source: Source, now_ms: int) -> Proposal:
    last, table = catalog.source_revisions.get(name) or SourceRevision(name), table_of(source)
    summary = "; ".join(source_differences(last.definition, table))
    if table == last.definition:
        return Proposal(summary)
    starts_over = (last.definition or last.removed or {}).get("topic") != source.topic
    if starts_over and any(now_ms - e.created_at > e.horizon_ms for e in catalog.experiments.values()):
        _refuse_second_reading(catalog, name, table)
    revision = SourceRevision(name, version=last.version + 1, key=new_key(), definition=table)
    return Proposal(summary, revision, replaces=[last.key])


def remove_source(catalog: Catalog, name: str) -> Proposal:
    last = catalog.source_revisions.get(name)
    if last is None or last.definition is None:
        raise NotFound(f"There is no source named {name!r}.{suggestion(name, catalog.sources)}")
    revision = SourceRevision(name, removed=last.definition, version=last.version + 1, key=new_key())
    return Proposal("remove", revision, replaces=[last.key])


def _refuse_second_reading(catalog: Catalog, name: str, table: Mapping[str, Any]) -> None:
    """A source under a new name reads its topic from the start, and the ids of old events have been forgotten."""

    def events_of(table: Mapping[str, Any]) -> list[object]:
        paths = (table.get("fields", {}).get(key) for key in ("id", "experiment"))
        return [*map(table.get, ("topic", "type", "where", "experiment")), *paths]

    for other, revision in catalog.source_revisions.items():
        if events_of(revision.definition or revision.removed or {}) == events_of(table):
            raise Invalid(
                f"source {name!r} would read again what source {other!r} has read, and count the older events twice. "
                f"Name it {other!r}, which goes on from where that one is."
            )


def _respelled(definition: Definition, old: Experiment | None) -> Definition:
    """A name in another Unicode form is still the ad that has the counts."""
    arms, features = (old.codes, old.definition.context) if old else ({}, ())
    return replace(
        definition,
        arms=tuple(spelling(arm, arms) for arm in definition.arms),
        fallback=definition.fallback and spelling(definition.fallback, arms),
        ads={spelling(arm, arms): ad for arm, ad in definition.ads.items()},
        context=tuple(spelling(feature, features) for feature in definition.context),
    )


def _check(new: Experiment, old: Experiment | None) -> None:
    check_definition(new.definition)
    if (size := len(encode(new.definition))) > MAX_DEFINITION_BYTES:
        raise ValueError(f"its definition takes {size:,} bytes as JSON; the limit is {MAX_DEFINITION_BYTES:,}.")
    for key in ("window", "conversion_window"):
        before, after = getattr(old.definition, key) if old else None, getattr(new.definition, key)
        if before and (after is None or parse_duration(after) != parse_duration(before)):
            raise ValueError(
                f"`{key}` is fixed {'at creation' if key == 'window' else 'once it is set'}, since the counts depend "
                f'on it. Keep {key} = "{before}", or start an experiment under a new name.'
            )
    owners: dict[int, str] = {}
    for arm in (*new.retired, *new.arms):
        if (owner := owners.setdefault(arm_code(arm), arm)) != arm:
            raise ValueError(
                f"the names {owner!r} and {arm!r} happen to have the same hash, so their counts would mix. "
                "Rename the new one."
            )


def _places(taken: tuple[str, ...], context: tuple[str, ...]) -> tuple[str, ...]:
    """A new feature takes the place of a removed one only when no other is left."""
    places = list(taken)
    for feature in (feature for feature in context if feature not in taken):
        if len(places) < MAX_FEATURES:
            places.append(feature)
        else:
            places[next(place for place, other in enumerate(places) if other not in context)] = feature
    return tuple(places)


def _free(catalog: Catalog, name: str, lowest: int) -> int:
    """The first generation from `lowest` on whose token differs early from that of every other experiment."""
    taken = {experiment.token[:DISTINCT_DIGITS] for experiment in catalog.experiments.values()}
    return next(number for number in count(lowest) if token_of(name, number)[:DISTINCT_DIGITS] not in taken)
