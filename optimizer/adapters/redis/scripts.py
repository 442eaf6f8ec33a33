"""Assembles the Lua scripts."""

from importlib.resources import files

from optimizer.model.journal import Kind

# The version of everything stored in Redis. A change needs a migration from every released one.
FORMAT = "1"

# Each script's parts, and its flags. Without flags a full Redis refuses the script before it starts;
# the ones that free memory must still run.
_SCRIPTS = {
    "commit": (("ids", "commit"), ""),
    "sweep": (("ids", "sweep"), "allow-oom"),
    "compact": (("compact",), "allow-oom"),
    "promote": (("promote",), "allow-oom"),
    "read": (("read",), "no-writes"),
}


def script_sources(with_flags: bool) -> dict[str, str]:
    constants = [f"local FORMAT = '{FORMAT}'", *(f"local {kind.name} = '\\{kind.value}'" for kind in Kind)]
    sources = {}
    for name, (parts, flags) in _SCRIPTS.items():
        header = [f"#!lua flags={flags}"] if with_flags else []
        texts = [files(__package__).joinpath(f"{part}.lua").read_text("utf-8") for part in ("prelude", *parts)]
        sources[name] = "\n".join([*header, *constants, *texts])
    return sources
