"""The Store port on Redis. docs/architecture.md lists the keys."""

import secrets
import struct
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import lz4.block
import msgspec
import redis
from xxhash import xxh3_128_hexdigest

from optimizer.adapters.redis.connection import connect, connect_embedded, translated, unknown_format
from optimizer.adapters.redis.scripts import FORMAT, script_sources
from optimizer.counts.rows import ROW, rows_of, stamp_row
from optimizer.errors import AdbanditError, OutOfStep
from optimizer.stream.ports import Partition
from optimizer.stream.store import (
    Bookmark,
    CommitResult,
    Gap,
    Lesson,
    Offsets,
    OffsetUpdate,
    StoredOffsets,
    StoreHealth,
    Tail,
)

_pack_bookmark = struct.Struct(f"<16sI{ROW.itemsize}s").pack
_DRAFT_GONE = "Another rebuild started, or Redis lost its data, while this one ran. Nothing was replaced."


class RedisStore:
    def __init__(self, client: redis.Redis, namespace: str, embedded: bool = False, draft: str = "") -> None:
        self._client: Any = client
        self._namespace = namespace
        self._root = f"{namespace}:"
        self._meta = f"{namespace}:meta"
        self._embedded = embedded
        self._draft = draft
        sources = script_sources(embedded)
        self._scripts = {name: client.register_script(source) for name, source in sources.items()}

    @classmethod
    def at(cls, url: str, namespace: str) -> "RedisStore":
        return cls(connect(url), namespace)

    @classmethod
    def in_process(cls, namespace: str) -> "RedisStore":
        return cls(connect_embedded(), namespace, embedded=True)

    def progress(self) -> StoredOffsets:
        with translated(self._client):
            state = self._state()
            # A full Redis refuses transactions. Offsets that moved meanwhile fail the next commit's check.
            together = self._client.pipeline(transaction=False)
            for key in self._partition_keys(state):
                together.hgetall(key)
            *hashes, gaps = together.smembers(state + "gaps").execute()
        learned, answered, clocks = map(_by_partition, hashes)
        return StoredOffsets(learned, answered, clocks, [msgspec.json.decode(gap, type=Gap) for gap in sorted(gaps)])

    def register(self, offsets: Mapping[Partition, Offsets]) -> None:
        with translated(self._client):
            self._create(self._client.hsetnx, "live")
            state = self._state()
            together = self._client.pipeline()
            for partition, (learned, answered) in offsets.items():
                together.hsetnx(state + "learned", _field(partition), learned)
                if answered is not None:
                    together.hsetnx(self._root + "answered", _field(partition), answered)
            together.execute()

    def record_gap(self, gap: Gap) -> None:
        with translated(self._client):
            self._create(self._client.hsetnx, "live")
            state = self._state()
            together = self._client.pipeline().sadd(state + "gaps", msgspec.json.encode(gap))
            if gap.cause == "recreated":
                for key in (*self._partition_keys(state), self._root + "decisions"):
                    together.hdel(key, _field(gap.partition))
            together.execute()

    def stored_decisions(self, partition: Partition) -> list[bytes]:
        with translated(self._client):
            packed = self._client.hget(self._root + "decisions", _field(partition))
        lines: bytes = lz4.block.decompress(packed) if packed else b""
        return lines.splitlines()

    def commit(self, moves: Sequence[OffsetUpdate], lessons: Mapping[str, Lesson]) -> CommitResult:
        arguments: list[bytes | str | int] = [stamp_row(), len(moves)]
        for partition, before, after, clock, decisions in moves:
            offsets = ("" if offset is None else offset for offset in (*before, *after))
            arguments += (_field(partition), *offsets, clock, _pack_decisions(decisions))
        arguments.append(len(lessons))
        for token, lesson in lessons.items():
            arguments += (token, b"".join(lesson.rows), len(lesson.events))
            for source, events in lesson.events.items():
                packed = b"".join(events)
                arguments += (xxh3_128_hexdigest(source.encode()) if source else "", packed, rows_of(packed))
        reply = self._run("commit", *arguments)
        if reply is None:
            raise AdbanditError(_DRAFT_GONE) if self._draft else OutOfStep()
        *counts, clicked, overgrown = reply
        outcomes = dict(zip(("impression", "click", "duplicate", "waiting"), counts, strict=True))
        return CommitResult(outcomes, [token.decode() for token in clicked], [token.decode() for token in overgrown])

    def append(self, rows: Mapping[str, Sequence[bytes]]) -> None:
        self.commit([], {token: Lesson(rows=list(some)) for token, some in rows.items()})

    def read(self, bookmarks: Mapping[str, Bookmark]) -> dict[str, Tail]:
        reply = self._run("read", b"".join(_pack_bookmark(t.encode(), *mark) for t, mark in bookmarks.items()))
        if reply is None:
            return {token: Tail(b"", b"", Bookmark()) for token, mark in bookmarks.items() if mark.length}
        return {
            token.decode(): Tail(whole[0] if whole else None, rows, Bookmark(length, rows[-ROW.itemsize :]))
            for token, length, rows, *whole in reply
        }

    def compact(self, token: str, bookmark: Bookmark, snapshot: bytes) -> Bookmark:
        done = self._run("compact", token, *bookmark, snapshot)
        return Bookmark(len(bookmark.stamp), bookmark.stamp) if done else bookmark

    def sweep(self, partitions: Collection[Partition], period: float, limit: int) -> bool:
        return bool(self._run("sweep", stamp_row(), period, limit, len(partitions), *map(_field, partitions)))

    def draft(self) -> "RedisStore":
        with translated(self._client):
            self._state()
            name = self._create(self._client.hset, "draft")
        return RedisStore(self._client, self._namespace, self._embedded, name)

    def promote(self) -> None:
        with translated(self._client):
            # The second test covers a call that succeeded and was then retried.
            if not self._run("promote") and self._client.hget(self._meta, "live") != self._draft.encode():
                raise AdbanditError(_DRAFT_GONE)

    def tidy(self) -> None:
        with translated(self._client):
            # Found first, so that a state created during the scan is never taken for an abandoned one.
            found = {key.split(b":")[1] for key in self._client.scan_iter(f"{self._root}*:learned", count=5000)}
            live, draft = self._client.hmget(self._meta, "live", "draft")
            if draft == self._draft.encode():
                self._client.hdel(self._meta, "draft")
                draft = None
            for generation in found - {live, draft}:
                self._delete(f"{self._root}{generation.decode()}:*")

    def erase(self) -> None:
        with translated(self._client):
            self._delete(f"{self._root}*")

    def health(self) -> StoreHealth:
        with translated(self._client):
            ids = int(self._client.hget(self._state() + "table", "ids") or 0)
            if self._embedded:
                return StoreHealth("embedded", 0, 0, "noeviction", False, ids)
            info = self._client.info()
        return StoreHealth(
            str(info["redis_version"]),
            info["used_memory"],
            info.get("maxmemory", 0),
            info.get("maxmemory_policy", "noeviction"),
            bool(info.get("aof_enabled")),
            ids,
        )

    def close(self) -> None:
        self._client.close()

    def _run(self, script: str, *arguments: bytes | str | float) -> Any:
        with translated(self._client):
            return self._scripts[script](args=(self._root, self._draft, *arguments))

    def _state(self) -> str:
        """The prefix of this state's keys."""
        found, live = self._client.hmget(self._meta, "format", "live")
        if found is not None and found != FORMAT.encode():
            raise unknown_format(found.decode(errors="replace"))
        return f"{self._root}{self._draft or (live or b'none').decode()}:"

    def _partition_keys(self, state: str) -> tuple[str, str, str]:
        return state + "learned", self._root + "answered", state + "clocks"

    def _create(self, write: Any, role: str) -> str:
        name = secrets.token_hex(4)
        if not self._draft:
            self._client.hsetnx(self._meta, "format", FORMAT)
            write(self._meta, role, name)
        return name

    def _delete(self, pattern: str) -> None:
        keys = self._client.scan_iter(pattern, count=5000)
        while some := list(islice(keys, 1000)):
            self._client.unlink(*some)


def _pack_decisions(decisions: Sequence[bytes]) -> bytes:
    """Compressed, because they are most of what Redis would otherwise copy and write to disk."""
    return lz4.block.compress(b"\n".join(decisions)) if decisions else b""


def _field(partition: Partition) -> str:
    return f"{partition.topic} {partition.topic_id} {partition.number}"


def _by_partition(stored: dict[bytes, bytes]) -> dict[Partition, int]:
    fields = ((field.decode().split(), offset) for field, offset in stored.items())
    return {Partition(topic, topic_id, int(number)): int(offset) for (topic, topic_id, number), offset in fields}
