"""Reads definitions as users write them, in a TOML file or as JSON, and says what is wrong with them."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta, timezone
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
from msgspec.structs import replace

from optimizer.encoding import encode
from optimizer.experiments.checks import BASELINES, check_definition, check_source, zone_named
from optimizer.experiments.errors import Invalid, suggestion
from optimizer.experiments.experiment import Ad, Definition, FrequencyCap
from optimizer.experiments.names import composed
from optimizer.experiments.source import Source
from optimizer.limits import MAX_NAME_LENGTH

MAX_FILE_BYTES = 64 * 2**20


class Document(NamedTuple):
    """All that one file defines."""

    experiments: Mapping[str, Definition]
    sources: Mapping[str, Source] = {}


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return _parse_toml(file, str(path))


def read_document(file: BinaryIO, origin: str) -> Document:
    """Raises `Invalid` for the whole file if any part is wrong."""
    document = _parse_toml(file, origin)
    with _blaming(origin):
        _refuse_unknown_keys(document, Document._fields)
    experiments, sources = document.get("experiments", {}), document.get("sources", {})
    if not (experiments or sources) or not isinstance(experiments, dict) or not isinstance(sources, dict):
        raise Invalid(f"{origin} has no [experiments.NAME] table, and no [sources.NAME] table.")
    return Document(
        {name: checked_definition(name, table, f"{origin}, ") for name, table in experiments.items()},
        {name: checked_source(name, table, f"{origin}, ") for name, table in sources.items()},
    )


def checked_definition(name: str, table: Any, origin: str = "") -> Definition:
    with _blaming(f"{origin}experiment {name[:MAX_NAME_LENGTH]!r}"):
        _check_name(name)
        _refuse_unknown_keys(table, Definition.__struct_fields__)
        table = _as_json(table)
        ads = table.pop("ads", {}) if isinstance(table, dict) else {}
        if isinstance(table, dict):
            _refuse_unknown_keys(table.get("frequency_cap"), FrequencyCap.__struct_fields__)
        definition = msgspec.convert(table, Definition)
        if not isinstance(ads, dict):
            raise ValueError("`ads` must hold a table for each ad")
        definition = replace(definition, ads={arm: _ad(arm, ad, definition.timezone) for arm, ad in ads.items()})
        if definition.policy in BASELINES:
            raise ValueError(f"{definition.policy!r} is a baseline for `demo` and `simulate` only.")
        check_definition(definition)
    return definition


def checked_source(name: str, table: Any, origin: str = "") -> Source:
    with _blaming(f"{origin}source {name[:MAX_NAME_LENGTH]!r}"):
        _check_name(name)
        _refuse_unknown_keys(table, Source.__struct_fields__)
        table = _as_json(table)
        for key in ("fields", "where"):
            if isinstance(table, dict) and isinstance(table.get(key), dict):
                table[key] = dict(dotted(table[key]))
        source = msgspec.convert(table, Source)
        check_source(source)
    return replace(source, fields={composed(field): path for field, path in source.fields.items()})


def table_of(definition: Definition | Source) -> dict[str, Any]:
    """The reverse of reading one. Unset keys are left out, so a release that lacks them can still read the rest."""
    return {key: value for key, value in _as_json(definition).items() if value not in (None, [], {})}


def _parse_toml(file: BinaryIO, origin: str) -> dict[str, Any]:
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise Invalid(f"{origin} is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Invalid(f"{origin} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{origin} is not valid TOML: {error}") from None


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, Invalid) as error:
        raise Invalid(f"{where}: {str(error).replace('`$.', '`')}") from None
    except RecursionError:
        raise Invalid(f"{where}: it is nested too deeply") from None


def _as_json(value: object) -> Any:
    """So that a definition is the same before and after it is stored: TOML's dates become text."""
    return msgspec.json.decode(encode(value))


def _check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"a name has 1 to {MAX_NAME_LENGTH} characters.")


def _refuse_unknown_keys(table: object, known: Collection[str]) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            raise ValueError(f"unknown key {key[:MAX_NAME_LENGTH]!r}.{suggestion(key[:MAX_NAME_LENGTH], known)}")


def dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `context.device = ...` as a nested table unless the key is quoted. Both mean the same here."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _ad(name: str, table: Any, zone: str) -> Ad:
    with _blaming(f"ad {name[:MAX_NAME_LENGTH]!r}"):
        _refuse_unknown_keys(table, Ad.__struct_fields__)
        for key in ("starts", "ends"):
            if isinstance(table, dict) and table.get(key) is not None:
                table[key] = _moment(key, str(table[key]), zone)
        return msgspec.convert(table, Ad)


def _moment(key: str, text: str, zone: str) -> datetime:
    """A time with no zone is in the experiment's. A date alone means that whole day is in the flight."""
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            moment = datetime.combine(date.fromisoformat(text) + timedelta(days=key == "ends"), time())
        else:
            moment = datetime.fromisoformat(text)
    except ValueError, OverflowError:
        raise ValueError(f"`{key}` must be a date or a time, like 2027-03-01 or 2027-03-01T09:00:00Z") from None
    if not 2000 <= moment.year < 9999:
        raise ValueError(f"`{key}` must be in the years 2000 to 9998")
    offset = moment.utcoffset() if moment.tzinfo else zone_named(zone).utcoffset(moment)
    return moment.replace(tzinfo=timezone(offset or timedelta()))
