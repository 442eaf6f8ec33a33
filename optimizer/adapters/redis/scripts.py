"""Assembles the Lua scripts, with the constants of the stored format."""

from enum import IntEnum
from importlib.resources import files

import numpy as np

from optimizer.counts.journal import STAMP_BYTES
from optimizer.counts.rows import (
    AMOUNTS,
    ANYONE,
    HEADER,
    IMPRESSION,
    MARK,
    OUTCOME,
    ROW,
    UNKNOWN_VALUE,
    VIEW,
    Fate,
    Frame,
    Kind,
    State,
    offset_of,
)
from optimizer.stream.store import Mode

# The version of everything stored in Redis. A change needs a migration from every released one.
FORMAT = "2"
TOKEN_BYTES = 16
MARKS_PER_PAGE = 512

# The id table's first size, a power of two from 256 up. Empty buckets take no memory, while growing the table
# adds half to the cost of an id; only sweeps pay for them, and on fakeredis that would show.
FEWEST_BUCKETS = 16_384
FEWEST_EMBEDDED_BUCKETS = 256

# Each script's parts, and its flags. Without flags a full Redis refuses the script before it starts;
# the ones that free memory must still run.
_SCRIPTS = {
    "commit": ("prelude ids journals marks join commit", ""),
    "sweep": ("prelude ids journals sweep", "allow-oom"),
    "compact": ("prelude compact", "allow-oom"),
    "purge": ("prelude purge", "allow-oom"),
    "register": ("prelude register", ""),
    "offsets": ("prelude offsets", "no-writes"),
    "read": ("prelude read", "no-writes"),
    "image": ("prelude image", "no-writes"),
    "remembers": ("prelude ids remembers", "no-writes"),
    "answer": ("answer", ""),
    "states": ("states", "allow-oom"),
}


def script_sources(embedded: bool) -> dict[str, str]:
    constants = _constants() | {"FEWEST_BUCKETS": FEWEST_EMBEDDED_BUCKETS if embedded else FEWEST_BUCKETS}
    sources = {}
    for name, (parts, flags) in _SCRIPTS.items():
        text = "\n".join(files(__package__).joinpath(f"{part}.lua").read_text("utf-8") for part in parts.split())
        # fakeredis rejects flags.
        header = [] if embedded else [f"#!lua flags={flags}"]
        used = [f"local {constant} = {_literal(value)}" for constant, value in constants.items() if constant in text]
        sources[name] = "\n".join([*header, *used, text])
    return sources


def _constants() -> dict[str, int | bytes]:
    copy = np.zeros((), AMOUNTS)
    copy["impressions"] = -1
    enums: tuple[type[IntEnum], ...] = Kind, Frame, Fate, State
    return {
        "FORMAT": FORMAT.encode(),
        "TOKEN_BYTES": TOKEN_BYTES,
        "STAMP_BYTES": STAMP_BYTES,
        "HEADER_BYTES": HEADER.itemsize,
        "EXPIRY_AT": offset_of(HEADER, "expiry"),
        "OWNER_AT": offset_of(HEADER, "owner"),
        "ANYONE": ANYONE.to_bytes(HEADER["owner"].itemsize),
        "VIEW_BYTES": VIEW.itemsize,
        "ROW_BYTES": ROW.itemsize,
        "ENTRY_AT": offset_of(IMPRESSION, "header"),
        "OUTCOME_BYTES": OUTCOME.itemsize,
        "KEY_AT": offset_of(OUTCOME, "key"),
        "AMOUNTS_AT": offset_of(OUTCOME, "amounts"),
        "MICROS_AT": offset_of(OUTCOME, "amounts.micros"),
        "NO_VALUE": np.zeros((), AMOUNTS["micros"]).tobytes(),
        "UNKNOWN_VALUE": np.array(UNKNOWN_VALUE, AMOUNTS["micros"]).tobytes(),
        "REST_OF_COPY": copy.tobytes()[offset_of(AMOUNTS, "at") :],
        "MARK_BYTES": MARK.itemsize,
        "SEQ_AT": offset_of(MARK, "seq"),
        "NO_SOURCE": bytes(MARK["source"].itemsize),
        "MARKS_PER_PAGE": MARKS_PER_PAGE,
        **{f"MODE_{mode.name}": b"%d" % mode for mode in Mode},
        **{f"{enum.__name__.upper()}_{member.name}": bytes([member]) for enum in enums for member in enum},
    }


def _literal(value: int | bytes) -> str:
    return str(value) if isinstance(value, int) else "'" + "".join(f"\\{byte}" for byte in value) + "'"
