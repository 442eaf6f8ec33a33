"""Says in a few words what a new definition changes."""

from collections.abc import Iterator, Mapping
from typing import Any

from optimizer.encoding import encode
from optimizer.experiments.definitions import table_of
from optimizer.experiments.experiment import Definition, Experiment

Table = Mapping[str, Any]


def differences(old: Experiment | None, new: Definition) -> list[str]:
    if old is None:
        return [f"create with {len(new.arms)} arms and policy {new.policy}"]
    before, retired = old.definition, set(old.retired)
    was_listed, is_listed = set(before.arms), set(new.arms)
    found = [f"replace what a newer release defined ({old.unsupported})"] if old.unsupported else []
    found += [f"{'bring back' if a in retired else 'add'} arm {a!r}" for a in new.arms if a not in was_listed]
    found += [f"retire arm {arm!r}" for arm in before.arms if arm not in is_listed]
    old_table, new_table = table_of(before), table_of(new)
    old_ads, new_ads = old_table.pop("ads", {}), new_table.pop("ads", {})
    found += _changed_keys(old_table | {"arms": None}, new_table | {"arms": None})
    for arm in (*new.arms, *filter(None, [new.fallback])):
        found += [f"ad {arm!r} {change}" for change in _changed_keys(old_ads.get(arm, {}), new_ads.get(arm, {}))]
    if new.timezone != before.timezone:
        found.append("earlier days may keep the old boundaries until `adbandit rebuild`")
    found = found or ["unchanged" if before == new else "reorder arms"]
    found += [f"arm {arm!r} stays paused" for arm in new.arms if arm in old.paused]
    return found + ["stays archived"] * old.archived


def source_differences(old: Table | None, new: Table) -> list[str]:
    if old is None:
        return [f"read {new['type']}s from topic {new['topic']}"]
    return list(_changed_keys(old, new)) or ["unchanged"]


def _changed_keys(old: Table, new: Table) -> Iterator[str]:
    for key in {**new, **old}:
        if old.get(key) != new.get(key):
            yield "data changed" if key == "data" else f"{key} {_shown(old.get(key))} -> {_shown(new.get(key))}"


def _shown(value: object) -> str:
    return "none" if value is None else value if isinstance(value, str) else encode(value).decode()
