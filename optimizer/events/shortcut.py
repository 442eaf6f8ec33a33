"""The quick way through a JSON source, for records that are well formed. `FieldMapping` takes all others.

It decodes only the fields that the source names, into structs made for it, and builds the event in one generated
function. That takes about a quarter of the time of a dict and a loop. A generated function looks like this:

    def read(value):
        record = decode(value)
        if scalar_text(record.f0) not in wanted0: return None
        return event_type(id=convert0(record.f1.f0), arm=convert1(record.f1.f1), context={key2: convert2(record.f2.f0)})

Users' text never enters the code: keys, values and converters are bound to generated names.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from optimizer.events.converters import scalar_text
from optimizer.events.mapping import FieldMapping, SourceEvent
from optimizer.experiments.source import CONTEXT, steps_of

# From each key to the keys below it.
Tree = dict[str, "Tree"]


def shortcut(mapping: FieldMapping) -> Callable[[bytes], SourceEvent | None]:
    """The function returns None if `where` drops the record. Where it raises, ask `mapping`."""
    source = mapping.source
    tree = _tree_of((*source.where, *source.fields.values()))
    scope: dict[str, Any] = {
        "decode": msgspec.json.Decoder(_struct_of(tree)).decode,
        "event_type": mapping.event_type,
        "scalar_text": scalar_text,
        "default_experiment": source.experiment,
    }
    lines = ["def read(value):", "record = decode(value)"]
    for number, (path, wanted) in enumerate(mapping.wanted.items()):
        scope[f"wanted{number}"] = wanted
        lines.append(f"if scalar_text({_attribute(tree, path)}) not in wanted{number}: return None")
    arguments, features = {"experiment": "default_experiment"}, []
    for number, (field, path) in enumerate(source.fields.items()):
        scope |= {f"convert{number}": mapping.converters[field], f"key{number}": field.removeprefix(CONTEXT)}
        value = _attribute(tree, path)
        if field.startswith(CONTEXT):
            features.append(f"key{number}: convert{number}({value})")
        else:
            arguments[field] = f"convert{number}({value})"
    if "experiment" in source.fields:
        arguments["experiment"] += " or default_experiment"
    if features:
        arguments["context"] = f"{{{', '.join(features)}}}"
    lines.append(f"return event_type({', '.join(f'{field}={value}' for field, value in arguments.items())})")
    exec("\n    ".join(lines), scope)
    read: Callable[[bytes], SourceEvent | None] = scope["read"]
    return read


def _tree_of(paths: Iterable[str]) -> Tree:
    tree: Tree = {}
    for path in paths:
        node = tree
        for step in steps_of(path):
            node = node.setdefault(step, {})
    return tree


def _struct_of(tree: Tree) -> type:
    """A missing field is None, and a missing object is one whose fields are all missing."""
    fields: list[tuple[str, Any, Any]] = []
    for number, (key, below) in enumerate(tree.items()):
        inner = _struct_of(below) if below else None
        fields.append((f"f{number}", inner or Any, msgspec.field(default=inner and inner(), name=key)))
    return msgspec.defstruct("Record", fields, frozen=True, gc=False)


def _attribute(tree: Tree, path: str) -> str:
    attribute = "record"
    for step in steps_of(path):
        attribute, tree = f"{attribute}.f{list(tree).index(step)}", tree[step]
    return attribute
