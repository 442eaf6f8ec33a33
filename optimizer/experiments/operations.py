"""Every change that can be made to experiments and sources. The commands and the HTTP API both call these.

Each blocks until the change is in Kafka and has won, and may be called from any thread. A `version` is the one that
the caller last saw, with 0 for an experiment that did not exist; if it has passed, the change raises `Conflict`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from optimizer.experiments.catalog import Catalog
from optimizer.experiments.definitions import Document, checked_definition
from optimizer.experiments.errors import Conflict, Invalid, NotFound, suggestion
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.experiments.names import spelling
from optimizer.experiments.proposals import Proposal, define, define_source, end_generation, remove_source, revised
from optimizer.experiments.settle import Plan, settle
from optimizer.experiments.source import Source
from optimizer.stream.ports import Log
from optimizer.stream.topics import Topics, ensure_topics, missing_topics


class Namespace(Protocol):
    """The part of `Services` that is needed here."""

    log: Log
    topics: Topics
    catalog: Catalog

    def fresh_catalog(self) -> Catalog: ...

    def now_ms(self) -> int: ...


class Applied(NamedTuple):
    # A line for each new topic, each experiment and each source.
    summary: list[str]
    changed: bool


class Done(NamedTuple):
    # A sentence for the operator.
    message: str
    # As it is now, or as it was before a deletion.
    experiment: Experiment
    created: bool = False


class Operations:
    def __init__(self, services: Namespace) -> None:
        self._services = services
        self._catalog = services.catalog

    def apply(self, document: Document, dry_run: bool = False) -> Applied:
        """Checks all of it before it changes anything. Creates missing topics too."""
        log, topics = self._services.log, self._services.topics
        with self._catalog.lock:
            known = self._services.fresh_catalog().experiments
            definitions = {spelling(name, known): each for name, each in document.experiments.items()}
            if len(definitions) < len(document.experiments):
                raise Invalid("Two experiments have the same name, in different Unicode forms.")
            plans = {name: partial(self._define, name, each, known.get(name)) for name, each in definitions.items()}
            for name, source in document.sources.items():
                plans[f"source {name!r}"] = partial(self._define_source, name, source, self._catalog.sources.get(name))
            proposals = {label: plan() for label, plan in plans.items()}
            created = (missing_topics if dry_run else ensure_topics)(log, topics)
            if not dry_run:
                proposals = settle(self._catalog, plans, proposals)
        summary = [f"topic {topic}: create" for topic in created]
        summary += [f"{label}: {proposal.summary}" for label, proposal in proposals.items()]
        return Applied(summary, bool(created) or any(proposal.revision for proposal in proposals.values()))

    def put(self, name: str, table: Any, version: int | None = None) -> Done:
        """Creates or changes one experiment, from its table as JSON or TOML gives it."""
        definition = checked_definition(name, table)
        with self._catalog.lock:
            known = self._services.fresh_catalog().experiments
            name = spelling(name, known)
            old = known.get(name)
            # An editor would send back only the part of it that this release could show.
            if old and old.unsupported:
                raise Invalid(f"A newer release defined {name!r}, so use that one to change it: {old.unsupported}")
            if self._catalog.partition is None:
                ensure_topics(self._services.log, self._services.topics)
            summary = self._change(name, version, partial(self._define, name, definition, old))
            return Done(f"{name}: {summary}", self._catalog.experiments[name], old is None)

    def pause(self, name: str, arm: str, version: int | None = None) -> Done:
        return self._set_paused(name, arm, True, version)

    def resume(self, name: str, arm: str | None = None, version: int | None = None) -> Done:
        """With no ad, reopens an archived experiment."""
        if arm is not None:
            return self._set_paused(name, arm, False, version)

        def plan(experiment: Experiment) -> Proposal:
            if not experiment.archived:
                raise Invalid(f"{name!r} is not archived. To put a paused ad back, name it: `adbandit resume E ARM`.")
            return self._revised(experiment, "reopen", archived=False)

        return Done(f"Reopened {name!r}.", self._edit(name, version, plan))

    def archive(self, name: str, version: int | None = None) -> Done:
        def plan(experiment: Experiment) -> Proposal:
            return Proposal("") if experiment.archived else self._revised(experiment, "archive", archived=True)

        message = f"Archived {name!r}. Requests get no ad; its report stays, and clicks still on their way count."
        return Done(message, self._edit(name, version, plan))

    def reset(self, name: str, version: int | None = None) -> Done:
        experiment = self._edit(name, version, partial(self._end_generation, delete=False))
        return Done(f"Reset {name!r}. It keeps its definition and pauses, and counts from zero.", experiment)

    def delete(self, name: str, version: int | None = None) -> Done:
        experiment = self._edit(name, version, partial(self._end_generation, delete=True))
        return Done(f"Deleted {name!r} and its counts.", experiment)

    def remove_source(self, name: str) -> str:
        with self._catalog.lock:
            self._change(name, None, partial(remove_source, self._services.fresh_catalog(), name))
        return f"Removed source {name!r}. What it brought stays counted, and its topic is untouched."

    def _set_paused(self, name: str, arm: str, paused: bool, version: int | None) -> Done:
        def plan(experiment: Experiment) -> Proposal:
            stored = spelling(arm, experiment.codes)
            if stored not in experiment.codes:
                raise NotFound(f"{name!r} has no arm named {arm!r}.{suggestion(arm, experiment.arms)}")
            if paused and stored == experiment.definition.fallback:
                raise Invalid(f"{arm!r} is the fallback of {name!r}. To stop it, remove `fallback`.")
            if paused == (stored in experiment.paused):
                return Proposal("")
            summary = f"{'pause' if paused else 'resume'} arm {stored!r}"
            return self._revised(experiment, summary, paused=experiment.paused ^ {stored})

        experiment = self._edit(name, version, plan)
        message = f"{'Paused' if paused else 'Resumed'} {arm!r} in {name!r}."
        if arm in experiment.retired:
            message += " It is retired, so it is not served until `apply` lists it again."
        elif not experiment.active:
            served = "only the fallback" if experiment.definition.fallback and not experiment.archived else "no ad"
            message += f" The experiment has no ad in rotation, so requests get {served}."
        return Done(message, experiment)

    def _define(self, name: str, definition: Definition, seen: Experiment | None) -> Proposal:
        proposal = define(self._catalog, name, definition, self._services.now_ms())
        current = self._catalog.experiments.get(name)
        # A definition is whole, so writing it over one that its author never saw would undo that one.
        if proposal.revision and (current and current.definition) != (seen and seen.definition):
            raise Conflict(f"Someone else changed {name!r} at the same moment, so this change to it was not made.")
        return proposal

    def _define_source(self, name: str, source: Source, seen: Source | None) -> Proposal:
        if source.topic in self._services.topics.names:
            raise Invalid(f"source {name!r}: {source.topic} is one of adbandit's own topics.")
        proposal = define_source(self._catalog, name, source, self._services.now_ms())
        if proposal.revision and self._catalog.sources.get(name) != seen:
            raise Conflict(f"Someone else changed source {name!r} at the same moment, so this change was not made.")
        if self._services.log.partitions(source.topic):
            return proposal
        return proposal._replace(summary=f"{proposal.summary}; Kafka has no topic {source.topic} yet")

    def _revised(self, experiment: Experiment, summary: str, **fields: Any) -> Proposal:
        return revised(self._catalog.last_revision(experiment.name), self._services.now_ms(), summary, **fields)

    def _end_generation(self, experiment: Experiment, delete: bool) -> Proposal:
        log = self._services.log
        topics = {*self._services.topics.events, *(source.topic for source in self._catalog.sources.values())}
        ends = log.ends([partition for topic in topics for partition in log.partitions(topic)])
        return end_generation(self._catalog, experiment.name, self._services.now_ms(), ends, delete)

    def _edit(self, name: str, version: int | None, plan: Callable[[Experiment], Proposal]) -> Experiment:
        with self._catalog.lock:
            before = self._services.fresh_catalog().require(name)
            self._change(before.name, version, lambda: plan(self._catalog.require(name)))
            return self._catalog.experiments.get(before.name, before)

    def _change(self, name: str, version: int | None, plan: Plan) -> str:
        def checked_plan() -> Proposal:
            current = self._catalog.experiments.get(name)
            if version not in (None, current.version if current else 0):
                state = f"is at version {current.version}" if current else "does not exist"
                raise Conflict(f"{name!r} {state}, and this change was made from version {version}. Read it again.")
            return plan()

        return settle(self._catalog, {name: checked_plan}, {name: checked_plan()})[name].summary
