"""A namespace's states: the live one, and drafts that may take its place. docs/architecture.md lists the keys."""

import secrets
import time
from functools import cached_property
from typing import Any, NamedTuple

from optimizer.adapters.redis.connection import Connection, unknown_format
from optimizer.adapters.redis.scripts import FORMAT, script_sources

# A draft that has not been written to for this long was abandoned.
DRAFT_LEASE_S = 600


class StateName(NamedTuple):
    """`tags` has the hash tag of each shard, which is empty on a single server."""

    name: str
    tags: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join((self.name, *self.tags))


class Meta(NamedTuple):
    live: StateName | None
    # The name of a state of format 1 that has not been replaced yet.
    format1: str | None
    # Epoch seconds until which each state is kept, if it is not live.
    leases: dict[str, float]


class States:
    def __init__(self, connection: Connection, namespace: str) -> None:
        self.connection, self.namespace = connection, namespace
        self.scripts = script_sources(connection.is_embedded)

    @cached_property
    def root(self) -> str:
        """The prefix of the keys that belong to no state. On a cluster they share a slot."""
        return f"{self.namespace}:{'{root}' if self.connection.shard_tags() != [''] else ''}"

    def prefixes(self, state: StateName) -> list[str]:
        """Of each shard's keys."""
        return [f"{self.namespace}:{state.name}:{tag}" for tag in state.tags]

    def meta(self) -> Meta:
        with self.connection.client() as client:
            fields = {key.decode(): value.decode(errors="replace") for key, value in client.hgetall(self._key).items()}
        leases = {key.removeprefix("state:"): float(value) for key, value in fields.items() if key.startswith("state:")}
        if fields.get("format") == "1":
            return Meta(None, fields.get("live", "none"), leases)
        if fields.get("format", FORMAT) != FORMAT:
            raise unknown_format(fields["format"])
        name, *tags = fields.get("live", "").split(" ")
        return Meta(StateName(name, tuple(tags)) if name else None, fields.get("format1"), leases)

    def claim_format1(self) -> None:
        self._change("claim", "")

    def create(self, purpose: str) -> StateName:
        state = StateName(
            f"{purpose or secrets.token_hex(2)}-{secrets.token_hex(2)}", tuple(self.connection.shard_tags())
        )
        self._change("draft", state.name, time.time() + DRAFT_LEASE_S)
        with self.connection.client() as client:
            for prefix in self.prefixes(state):
                client.hset(prefix + "table", "ids", 0)
        return state

    def keep(self, draft: StateName) -> bool:
        """Renews its lease, unless it was cancelled."""
        return self._change("keep", draft.name, time.time() + DRAFT_LEASE_S)

    def promote(self, draft: StateName, replace: bool) -> bool:
        return self._change("promote", draft.name, str(draft), "replace" if replace else "")

    def retire(self, live: str) -> None:
        self._change("retire", "", live)

    def tidy(self, finished: StateName | None) -> None:
        if finished:
            self._change("keep", finished.name, 0)
        for name, lease in self.meta().leases.items():
            # A lapsed draft is cancelled first, so that it cannot become live while it is being deleted.
            if 0 < lease < time.time():
                self._change("keep", name, 0)
        meta = self.meta()
        ended = {f"state:{name}": name for name, lease in meta.leases.items() if not lease}
        if meta.live:
            del ended[f"state:{meta.live.name}"]
            ended |= {"format1": meta.format1} if meta.format1 else {}
        for field, name in ended.items():
            self.connection.delete(f"{self.namespace}:{name}:*table")
            self.connection.delete(f"{self.namespace}:{name}:*")
            with self.connection.client() as client:
                client.hdel(self._key, field)

    @property
    def _key(self) -> str:
        return self.root + "meta"

    def _change(self, *arguments: Any) -> bool:
        return bool(self.connection.run(self.scripts["states"], self._key, arguments))
