"""Assembles the Lua scripts."""

from importlib.resources import files

from optimizer.counts.rows import Kind

# The version of everything stored in Redis. A change needs a migration from every released one.
FORMAT = "1"

# The id table's first size, a power of two from 256 up. Empty buckets take no memory, while growing the table
# adds half to the cost of an id; only sweeps pay for them, and on fakeredis that would show.
FEWEST_BUCKETS = 16_384
FEWEST_EMBEDDED_BUCKETS = 256

# Each script's parts, and its flags. Without flags a full Redis refuses the script before it starts;
# the ones that free memory must still run.
_SCRIPTS = {
    "commit": (("ids", "commit"), ""),
    "sweep": (("ids", "sweep"), "allow-oom"),
    "compact": (("compact",), "allow-oom"),
    "promote": (("promote",), "allow-oom"),
    "read": (("read",), "no-writes"),
}


def script_sources(embedded: bool) -> dict[str, str]:
    fewest = FEWEST_EMBEDDED_BUCKETS if embedded else FEWEST_BUCKETS
    constants = [
        f"local FEWEST_BUCKETS = {fewest}",
        f"local FORMAT = '{FORMAT}'",
        *(f"local {kind.name} = '\\{kind.value}'" for kind in Kind),
    ]
    sources = {}
    for name, (parts, flags) in _SCRIPTS.items():
        # fakeredis rejects flags.
        header = [] if embedded else [f"#!lua flags={flags}"]
        texts = [files(__package__).joinpath(f"{part}.lua").read_text("utf-8") for part in ("prelude", *parts)]
        sources[name] = "\n".join([*header, *constants, *texts])
    return sources
