"""Makes an event of a decoded record as its source says, or explains why there is none."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from optimizer.encoding import encode
from optimizer.errors import Unusable
from optimizer.events.codecs import Experiments, name_text, respell
from optimizer.events.converters import converter, scalar_text
from optimizer.events.messages import Click, Conversion, Impression
from optimizer.experiments.names import spelling
from optimizer.experiments.source import CONTEXT, Source, steps_of
from optimizer.limits import MAX_NAME_LENGTH

SourceEvent = Impression | Click | Conversion
EVENT_TYPES: dict[str, type[SourceEvent]] = {"impression": Impression, "click": Click, "conversion": Conversion}


class Skipped(NamedTuple):
    """The record is not ours."""

    why: str


class FieldMapping:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.event_type = EVENT_TYPES[source.type]
        self.converters = {f: converter(self.event_type, f, ZoneInfo(source.timezone)) for f in source.fields}
        # For each path in `where`, the values that pass.
        self.wanted = {
            path: frozenset(map(scalar_text, values if isinstance(values, list) else [values]))
            for path, values in source.where.items()
        }
        self._steps = {path: steps_of(path) for path in (*source.fields.values(), *source.where)}

    def read(self, record: object, experiments: Experiments) -> SourceEvent | Skipped:
        """Raises `Unusable`, which holds the mapped fields and nothing else of the record."""
        if skipped := self.dropped(record):
            return skipped
        found = {field: self.value_at(record, path) for field, path in self.source.fields.items()}
        if found.get("experiment") in (None, ""):
            # Most purchases follow no ad at all.
            if self.event_type is Conversion and found["id"] in (None, ""):
                return Skipped(self._missing("id"))
            if self.event_type is Impression and self.source.experiment is None:
                return Skipped(self._missing("experiment"))
            found["experiment"] = self.source.experiment
        try:
            event = self._event(found)
        except ValueError as error:
            raise self._unusable(str(error), found, experiments) from None
        respell(event, experiments)
        return event

    def dropped(self, record: object) -> Skipped | None:
        """Why `where` drops the record, if it does."""
        for path, wanted in self.wanted.items():
            if (text := scalar_text(self.value_at(record, path))) not in wanted:
                return Skipped(f"`{path}` is {'missing' if text is None else repr(text[:80])}")
        return None

    def value_at(self, record: Any, path: str) -> Any:
        """None where the path leads nowhere. A number in it is a place in a list, from 0."""
        with suppress(LookupError, TypeError, ValueError):
            for step in self._steps[path]:
                record = record[int(step) if isinstance(record, list) else step]
            return record
        return None

    def _event(self, found: Mapping[str, Any]) -> SourceEvent:
        fields: dict[str, Any] = {"experiment": found["experiment"]}
        for field, convert in self.converters.items():
            if field in ("id", "arm") and found[field] in (None, ""):
                raise ValueError(self._missing(field))
            try:
                value = convert(found[field])
            except ValueError as error:
                raise ValueError(f"`{field}`, from `{self.source.fields[field]}`: {str(error)[:300]}") from None
            if field.startswith(CONTEXT):
                fields.setdefault("context", {})[field.removeprefix(CONTEXT)] = value
            else:
                fields[field] = value
        return self.event_type(**fields)

    def _missing(self, field: str) -> str:
        return f"`{self.source.fields[field]}` is missing, which gives the `{field}`"

    def _unusable(self, detail: str, found: Mapping[str, Any], experiments: Experiments) -> Unusable:
        kept = encode({"type": self.source.type} | {field: _brief(value) for field, value in found.items()})
        name = name_text(found["experiment"])
        if isinstance(name, str) and spelling(name, experiments) not in experiments:
            return Unusable("unknown_experiment", f"There is no experiment named {_brief(name)!r}", kept)
        return Unusable("invalid_field", detail, kept)


def _brief(value: object) -> object:
    """A path that stops short leads to a whole object, which may hold anything about a person.

    What was unusable must stay so, or `rejected --resend` would count it.
    """
    if isinstance(value, dict | list):
        return {}
    return value[: MAX_NAME_LENGTH + 1] if isinstance(value, str) else value
