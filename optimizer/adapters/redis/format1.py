"""Reads the keys of format 1."""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice

import msgspec

from optimizer.adapters.redis.connection import Connection
from optimizer.adapters.redis.fields import by_partition
from optimizer.adapters.redis.scripts import MARKS_PER_PAGE
from optimizer.stream.ports import Partition
from optimizer.stream.store import Gap, ShardImage

PAGE_BYTES = MARKS_PER_PAGE // 8
BUCKETS_AT_ONCE = 500


class Format1Keys:
    def __init__(self, connection: Connection, prefix: str) -> None:
        self._connection, self._prefix = connection, prefix

    def offsets(self) -> tuple[dict[Partition, int], dict[Partition, int]]:
        """The learned offsets and the watermarks."""
        with self._connection.client() as client:
            learned, watermarks = (client.hgetall(self._prefix + name) for name in ("learned", "clocks"))
        return by_partition(learned.items()), by_partition(watermarks.items())

    def gaps(self) -> tuple[Gap, ...]:
        with self._connection.client() as client:
            gaps = map(msgspec.json.decode, sorted(client.smembers(self._prefix + "gaps")))
        return tuple(Gap(**gap | {"partition": Partition(*gap["partition"])}) for gap in gaps)

    def counts(self, tokens: Collection[str]) -> dict[str, tuple[bytes, bytes]]:
        keys = [f"{self._prefix}{kind}:{token}" for token in tokens for kind in ("snapshot", "journal")]
        with self._connection.client() as client:
            found = client.mget(keys) if keys else []
        stored = zip(tokens, found[::2], found[1::2], strict=True)
        return {token: (snapshot or b"", journal) for token, snapshot, journal in stored if journal}

    def image(self) -> ShardImage:
        learned, watermarks = self.offsets()
        counts = self.counts(list(self._names("journal:")))
        return ShardImage(list(learned.items()), list(watermarks.items()), [], counts, self._marks(), b"")

    def ids(self) -> Iterator[list[tuple[bytes, bytes]]]:
        buckets = self._names("ids:")
        while some := list(islice(buckets, BUCKETS_AT_ONCE)):
            with self._connection.client() as client:
                together = client.pipeline(transaction=False)
                for bucket in some:
                    together.hgetall(f"{self._prefix}ids:{bucket}")
                found = zip(some, together.execute(), strict=True)
            # The bucket's number holds the first byte of its digests.
            yield [(bytes([int(at, 16) % 256]) + id, entry) for at, ids in found for id, entry in ids.items()]

    def _marks(self) -> dict[str, dict[bytes, bytes]]:
        """Each file had one string of bits, which is cut into pages."""
        marks: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
        for name in self._names("file:"):
            token, source = name.split(":")
            with self._connection.client() as client:
                bits = client.get(f"{self._prefix}file:{name}")
            for number, start in enumerate(range(0, len(bits), PAGE_BYTES)):
                if page := bits[start : start + PAGE_BYTES].rstrip(b"\0"):
                    marks[token][struct.pack("<QI", int(source[:16], 16), number)] = page
        return dict(marks)

    def _names(self, kind: str) -> Iterator[str]:
        with self._connection.client() as client:
            keys = set(client.scan_iter(f"{self._prefix}{kind}*", count=5000))
        return (key.decode().removeprefix(self._prefix + kind) for key in keys)
