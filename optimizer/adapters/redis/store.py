"""The Store port on Redis: one server, or a cluster with a shard on each primary."""

import math
import secrets
import struct
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from typing import Any, Self

import lz4.block
import msgspec

from optimizer.adapters.redis.calls import commit_arguments, commit_result, image_of
from optimizer.adapters.redis.connection import Connection
from optimizer.adapters.redis.fields import by_partition, field_of, pairs
from optimizer.adapters.redis.format1 import Format1Keys
from optimizer.adapters.redis.health import server_health
from optimizer.adapters.redis.states import DRAFT_LEASE_S, StateName, States
from optimizer.counts.journal import STAMP_BYTES, stamp_frame
from optimizer.counts.rows import owner_of
from optimizer.errors import AdbanditError, OutOfStep, Unavailable
from optimizer.stream.health import StoreHealth
from optimizer.stream.ports import Partition
from optimizer.stream.store import (
    Bookmark,
    Commit,
    CommitResult,
    Events,
    Lineage,
    OffsetUpdate,
    ShardImage,
    StoredOffsets,
    Tail,
)

# How long a process goes on with the state that it last found to be live.
LIVE_FOR_S = 1

_BOOKMARK = struct.Struct(f"<I{STAMP_BYTES}s")
_UNREAD = _BOOKMARK.pack(0, b"")
_READ_ONLY = ("read", "offsets", "image", "remembers")
_DRAFT_GONE = "Another rebuild started, or Redis lost its data, while this one ran. Nothing was replaced."


class RedisStore:
    def __init__(self, states: States, draft: StateName | None = None) -> None:
        self._states, self.connection, self._draft = states, states.connection, draft
        self._live: StateName | None = None
        self._checked_at = -math.inf if draft is None else time.monotonic()
        self._threads = ThreadPoolExecutor(64)

    @classmethod
    def on(cls, connection: Connection, namespace: str) -> Self:
        return cls(States(connection, namespace))

    @classmethod
    def at(cls, url: str, namespace: str) -> Self:
        return cls.on(Connection(url), namespace)

    @classmethod
    def in_process(cls, namespace: str) -> Self:
        return cls.on(Connection.embedded(), namespace)

    def offsets(self) -> StoredOffsets:
        state = self._draft or self._refresh()
        shards = self._states.prefixes(state) if state else []
        with self.connection.client() as client:
            answered = by_partition(client.hgetall(self._states.root + "answered").items())
            stored = client.get(shards[0] + "lineage") if shards else None
        found = self._run("offsets", shards, [()] * len(shards))
        if not found:
            old = self.format1()
            learned, watermarks = old.offsets() if old else ({}, {})
            by_shard: dict[Partition, tuple[int, ...]] = {partition: (offset,) for partition, offset in learned.items()}
            return StoredOffsets(
                str(state or ""), 0, by_shard, answered, watermarks, Lineage(old.gaps() if old else ())
            )
        offsets, times = ([by_partition(pairs(reply[which])) for reply in found] for which in (0, 1))
        everywhere = [partition for partition in offsets[0] if all(partition in shard for shard in offsets)]
        return StoredOffsets(
            str(state),
            len(found),
            {partition: tuple(shard[partition] for shard in offsets) for partition in everywhere},
            answered,
            {partition: min(shard.get(partition, 0) for shard in times) for partition in everywhere},
            msgspec.json.decode(stored, type=Lineage) if stored else Lineage(),
        )

    def register(self, learned: Mapping[Partition, int]) -> None:
        self._run_on_all("register", *chain.from_iterable((field_of(p), offset) for p, offset in learned.items()))

    def forget(self, partition: Partition) -> None:
        self._run_on_all("register", field_of(partition), "")
        with self.connection.client() as client:
            for name in ("answered", "decisions"):
                client.hdel(self._states.root + name, field_of(partition))

    def set_lineage(self, lineage: Lineage) -> None:
        for shard in self._shards()[:1]:
            with self.connection.client() as client:
                client.set(shard + "lineage", msgspec.json.encode(lineage))

    def commit(self, commits: Sequence[Commit]) -> CommitResult:
        shards = self._shards()
        replies = (
            self._run("commit", shards, list(map(commit_arguments, commits))) if len(shards) == len(commits) else None
        )
        if not replies:
            raise OutOfStep
        return commit_result(replies)

    def answer(self, updates: Sequence[OffsetUpdate], decisions: Mapping[Partition, Sequence[bytes]]) -> None:
        root = self._states.root
        arguments: list[Any] = [root + "decisions"]
        for partition, before, after, *_ in updates:
            # Compressed, because they are most of what Redis would otherwise copy and write to disk.
            packed = lz4.block.compress(b"\n".join(lines)) if (lines := decisions.get(partition)) else b""
            arguments += field_of(partition), before, after, packed
        if not self.connection.run(self._states.scripts["answer"], root + "answered", arguments):
            raise OutOfStep

    def stored_decisions(self, partition: Partition) -> list[bytes]:
        with self.connection.client() as client:
            packed = client.hget(self._states.root + "decisions", field_of(partition))
        lines: bytes = lz4.block.decompress(packed) if packed else b""
        return lines.splitlines()

    def append(self, frames: Mapping[str, Sequence[bytes]]) -> None:
        if shards := self._shards():
            events = [Events(token, b"".join(some)) for token, some in frames.items()]
            # Spread over the shards, as the impressions that answer them are.
            chosen = secrets.choice(shards)
            self._run(
                "commit",
                shards,
                [commit_arguments(Commit(events=events if shard == chosen else ())) for shard in shards],
            )

    def read(self, bookmarks: Mapping[str, Bookmark]) -> dict[str, list[Tail | None]] | None:
        # A second try finds the state that has just taken the place of ours.
        for _ in range(2):
            shards = self._shards()
            known = {t: marks if len(marks) == len(shards) else (b"",) * len(shards) for t, marks in bookmarks.items()}
            wanted = [
                b"".join(t.encode() + (marks[shard] or _UNREAD) for t, marks in known.items())
                for shard in range(len(shards))
            ]
            if replies := self._run("read", shards, [[some] for some in wanted]):
                break
        else:
            return None
        # A bookmark from another number of shards counts for nothing, even in a shard that has no journal.
        tails: dict[str, list[Tail | None]] = {
            token: [Tail(b"", b"", _UNREAD)] * len(shards)
            for token, marks in bookmarks.items()
            if marks and len(marks) != len(shards)
        }
        for shard, reply in enumerate(replies):
            for token, length, frames, *whole in reply:
                tail = Tail(whole[0] if whole else None, frames, _BOOKMARK.pack(length, frames[-STAMP_BYTES:]))
                tails.setdefault(token.decode(), [None] * len(shards))[shard] = tail
        return tails

    def compact(self, shard: int, token: str, bookmark: bytes, snapshot: bytes) -> bytes:
        done = self._run("compact", self._shards()[shard : shard + 1], [(token, bookmark, snapshot)])
        return _BOOKMARK.pack(STAMP_BYTES, bookmark[-STAMP_BYTES:]) if done == [1] else bookmark

    def remembers(self, digests: bytes) -> list[bool]:
        found = self._run_on_all("remembers", digests)
        if not found:
            raise OutOfStep
        return list(map(any, zip(*found, strict=True)))

    def sweep(self, partitions: Collection[Partition], limit: int) -> bool:
        return any(self._run_on_all("sweep", stamp_frame(), limit, len(partitions), *map(field_of, partitions)) or ())

    def tokens(self) -> set[str]:
        shards = self._shards()
        with self.connection.client() as client:
            return {token.decode() for shard in shards for token in client.hvals(shard + "owners")}

    def purge(self, tokens: Collection[str]) -> None:
        self._run_on_all("purge", *chain.from_iterable((token, owner_of(token)) for token in tokens))

    def images(self) -> list[ShardImage]:
        if not (found := self._run_on_all("image")):
            raise OutOfStep
        return [image_of(*reply) for reply in found]

    def load(self, token: str, snapshot: bytes, marks: Mapping[bytes, bytes]) -> None:
        shards = self._shards()
        with self.connection.client() as client:
            client.mset({f"{shards[0]}snapshot:{token}": snapshot, f"{shards[0]}journal:{token}": stamp_frame()})
            for shard in shards:
                client.hset(shard + "owners", owner_of(token).to_bytes(4, "little"), token)
                if marks:
                    client.hset(f"{shard}marks:{token}", mapping=marks)

    def draft(self, purpose: str = "") -> RedisStore:
        return RedisStore(self._states, self._states.create(purpose))

    def promote(self, replace: bool) -> bool:
        assert self._draft is not None
        promoted = self._states.promote(self._draft, replace)
        if replace and not promoted:
            raise AdbanditError(_DRAFT_GONE)
        return promoted

    def retire(self, state: str) -> None:
        self._states.retire(state)

    def tidy(self) -> None:
        self._states.tidy(self._draft)

    def format1(self, claim: bool = False) -> Format1Keys | None:
        meta = self._states.meta()
        if meta.live or not meta.format1:
            return None
        if claim:
            self._states.claim_format1()
        return Format1Keys(self.connection, f"{self._states.namespace}:{meta.format1}:")

    def erase(self) -> None:
        self.connection.delete(f"{self._states.namespace}:*")

    def health(self) -> StoreHealth:
        shards = self._shards()
        with self.connection.client() as client:
            ids = sum(int(client.hget(shard + "table", "ids") or 0) for shard in shards)
        return server_health(self.connection, ids)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self.connection.close()

    def _shards(self) -> list[str]:
        """The prefix of each shard's keys, or none where there is no state."""
        age = time.monotonic() - self._checked_at
        if self._draft:
            if age > DRAFT_LEASE_S / 10:
                self._states.keep(self._draft)
                self._checked_at = time.monotonic()
            return self._states.prefixes(self._draft)
        live = self._live if self._live and age < LIVE_FOR_S else self._refresh()
        return self._states.prefixes(live) if live else []

    def _refresh(self) -> StateName | None:
        live = self._live = self._states.meta().live
        self._checked_at = time.monotonic()
        return live

    def _run_on_all(self, script: str, *arguments: Any) -> list[Any] | None:
        shards = self._shards()
        return self._run(script, shards, [arguments] * len(shards))

    def _run(self, script: str, shards: Sequence[str], arguments: Sequence[Sequence[Any]]) -> list[Any] | None:
        """Each shard's reply, or None if any shard is gone or refuses."""

        def run(shard: str, own: Sequence[Any]) -> Any:
            return self.connection.run(self._states.scripts[script], shard + "table", own, script in _READ_ONLY)

        if len(shards) > 1:
            calls = [self._threads.submit(run, *call) for call in zip(shards, arguments, strict=True)]
            # All must have ended before a failure is raised, or one could still write while the worker recovers.
            wait(calls)
            replies = [call.result() for call in calls]
        else:
            replies = list(map(run, shards, arguments, strict=False))
        if None in replies and self._draft:
            raise Unavailable(_DRAFT_GONE)
        if not replies or None in replies:
            self._checked_at = -math.inf
            return None
        return replies
