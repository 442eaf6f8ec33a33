"""Reads and checks a file of experiment definitions."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from optimizer.errors import AdbanditError
from optimizer.experiments.catalog import suggestion
from optimizer.experiments.experiment import Definition
from optimizer.limits import MAX_NAME_LENGTH
from optimizer.policies import POLICIES

BASELINES = ("greedy",)
MAX_FILE_BYTES = 64 * 2**20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise AdbanditError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise AdbanditError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise AdbanditError(f"{path} is not valid TOML: {error}") from None


def read_definitions(path: Path) -> dict[str, Definition]:
    """Raises for the whole file if any part is wrong."""
    document = read_toml(path)
    _refuse_unknown_keys(document, ("experiments",), str(path))
    tables = document.get("experiments")
    if not tables or not isinstance(tables, dict):
        raise AdbanditError(f"{path} has no [experiments.NAME] table.")
    return {name: checked_definition(name, table, f"{path}, ") for name, table in tables.items()}


def checked_definition(name: str, table: Any, origin: str = "") -> Definition:
    where = f"{origin}experiment {name[:MAX_NAME_LENGTH]!r}"
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise AdbanditError(f"{where}: a name has 1 to {MAX_NAME_LENGTH} characters.")
    if isinstance(table, dict):
        _refuse_unknown_keys(table, Definition.__struct_fields__, where)
    try:
        definition = msgspec.convert(table, Definition)
    except msgspec.ValidationError as error:
        raise AdbanditError(f"{where}: {str(error).replace('`$.', '`')}") from None
    if definition.policy in BASELINES:
        raise AdbanditError(f"{where}: {definition.policy!r} is a baseline for `demo` and `simulate` only.")
    if definition.policy not in POLICIES:
        known = ", ".join(policy for policy in POLICIES if policy not in BASELINES)
        raise AdbanditError(f"{where}: there is no policy {definition.policy!r}. Choose from {known}.")
    return definition


def _refuse_unknown_keys(table: dict[str, Any], known: tuple[str, ...], where: str) -> None:
    for key in table:
        if key not in known:
            raise AdbanditError(f"{where}: unknown key {key!r}.{suggestion(key, known)}")
