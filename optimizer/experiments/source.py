"""A source: how the records of someone else's topic become impressions, clicks or conversions."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from optimizer.experiments.errors import suggestion
from optimizer.limits import Name

Scalar = str | int | float | bool
CONTEXT = "context."
MAX_PATH_DEPTH = 16
# What each type of event can take from a record. An impression also takes `context.FEATURE`.
FIELDS = {
    "impression": (
        *("id", "experiment", "arm", "ts", "user", "eligible", "slot"),
        *("probability", "group", "decided_at", "audience", "sticky"),
    ),
    "click": ("id", "experiment", "ts", "value"),
    "conversion": ("id", "experiment", "ts", "value", "order"),
}


class Source(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[sources.NAME]` table. `fields` and `where` name a record's fields by their dotted paths."""

    topic: Annotated[str, Meta(pattern=r"^[a-zA-Z0-9._-]{1,249}\Z")]
    type: Literal["impression", "click", "conversion"]
    fields: Annotated[dict[Name, Name], Meta(max_length=64)]
    format: Literal["json", "avro"] = "json"
    where: Annotated[dict[Name, Scalar | list[Scalar]], Meta(max_length=64)] = {}
    experiment: Name | None = None
    # Of times that name no zone.
    timezone: str = "UTC"


def steps_of(path: str) -> tuple[str, ...]:
    r"""The keys that lead to a field. `\.` is a dot within a key."""
    return tuple(step.replace(r"\.", ".") for step in re.split(r"(?<!\\)\.", path))


def check_mapping(source: Source) -> None:
    """Raises ValueError."""
    known = FIELDS[source.type]
    for field in source.fields:
        if field not in known and not (source.type == "impression" and re.match(r"context\..", field)):
            hint = suggestion(field, known) or f" It has {', '.join(known)}."
            raise ValueError(f"`fields`: the type {source.type} has no field {field!r}.{hint}")
    for field in ("id", "arm"):
        if field in known and field not in source.fields:
            raise ValueError(f"`fields` must say where a record has its `{field}`")
    if source.type == "impression" and not (source.experiment or "experiment" in source.fields):
        raise ValueError("an impression needs an experiment: set `experiment`, or map it in `fields`")
    if empty := [path for path, wanted in source.where.items() if wanted == []]:
        raise ValueError(f"`where` lists no value for {empty[0]!r}, so no record would pass")
    for path in (*source.fields.values(), *source.where):
        steps = steps_of(path)
        if not all(steps) or len(steps) > MAX_PATH_DEPTH:
            raise ValueError(f"{path!r} is not a path: write up to {MAX_PATH_DEPTH} keys with dots between them")
        if any('"' in step or "\\" in step or not step.isprintable() for step in steps):
            raise ValueError(f"{path!r} has a quote, a backslash or a control character in a key")
