"""Kafka's record format, read and written many records at a time.

kafka-python builds several objects for each record, which costs more than all that adbandit then does with it.
A record is: length, attributes, time delta, offset delta, key, value, headers. Its numbers are zigzag varints, and
a key or value is its length (-1 for none) and its bytes. See https://kafka.apache.org/documentation/#record.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
from kafka.record.util import decode_varint, encode_varint
from numpy.typing import NDArray

from optimizer.stream.ports import Partition, Records

_Numbers = NDArray[np.int64]
_NONE = b"\1"
# The most that `pack` puts before a record's key.
_PREFIX_BYTES = 8


class Batch(NamedTuple):
    """The uncompressed records of one batch, and what their deltas are relative to."""

    data: bytes
    size: int
    first_offset: int
    first_time: int
    # False if the broker gave the whole batch one time.
    has_time_deltas: bool = True


def record_bodies(values: Sequence[bytes | None], key: bytes | None) -> list[bytes]:
    """Each record from its key on, which is the part that does not depend on its batch."""
    key_field = _NONE if key is None else _varint(len(key)) + key
    join = b"".join
    return [
        key_field + _NONE + b"\0" if value is None else join((key_field, _varint(len(value)), value, b"\0"))
        for value in values
    ]


def pack(bodies: Sequence[bytes], batch_bytes: int, time: int, first_offset: int = 0) -> Iterator[Batch]:
    """Cuts records into batches. One that is larger than `batch_bytes` gets a batch to itself."""
    ends = list(accumulate([len(body) + _PREFIX_BYTES for body in bodies], initial=0))
    start = 0
    while start < len(bodies):
        stop = max(bisect_right(ends, ends[start] + batch_bytes) - 1, start + 1)
        heads = islice(_heads((stop - start).bit_length()), stop - start)
        records = list(map(bytes.__add__, heads, bodies[start:stop]))
        data = b"".join(map(bytes.__add__, map(_varint, map(len, records)), records))
        yield Batch(data, stop - start, first_offset + start, time)
        start = stop


def unpack(partition: Partition, batches: Sequence[Batch], with_keys: bool) -> Records:
    data = b"".join(batch.data for batch in batches)
    octets = np.frombuffer(data, np.uint8)
    first_offsets, first_times, has_deltas = np.repeat(
        np.array([batch[2:] for batch in batches]), [batch.size for batch in batches], axis=0
    ).T
    # Each field starts where the one before it ends. The attributes take one byte.
    time_deltas, at = _read_varints(octets, np.array(_record_starts(data)) + 1)
    offset_deltas, at = _read_varints(octets, at)
    key_lengths, key_starts = _read_varints(octets, at)
    value_lengths, value_starts = _read_varints(octets, key_starts + np.maximum(key_lengths, 0))
    return Records(
        partition,
        (first_offsets + offset_deltas).tolist(),
        (first_times + time_deltas * has_deltas).tolist(),
        _cut(data, value_starts, value_lengths),
        _cut(data, key_starts, key_lengths) if with_keys else (),
    )


def _record_starts(data: bytes) -> list[int]:
    """Where each record starts, after its length. Lengths of one and two bytes are read in line, for speed."""
    starts = []
    at, end = 0, len(data)
    while at < end:
        low = data[at]
        if low < 128:
            length, at = low >> 1, at + 1
        elif (high := data[at + 1]) < 128:
            length, at = ((low - 128) >> 1) + (high << 6), at + 2
        else:
            length, at = decode_varint(data, at)
        starts.append(at)
        at += length
    return starts


def _read_varints(octets: NDArray[np.uint8], starts: _Numbers) -> tuple[_Numbers, _Numbers]:
    """The number at each of `starts`, and where it ends."""
    octet = octets[starts]
    zigzag, ends, shift = (octet & 127).astype(np.uint64), starts + 1, 7
    while (goes_on := octet >> 7).any():
        octet = octets[ends] * goes_on
        zigzag |= (octet & 127).astype(np.uint64) << shift
        ends += goes_on
        shift += 7
    return ((zigzag >> 1) ^ -(zigzag & 1)).view(np.int64), ends


def _cut(data: bytes, starts: _Numbers, lengths: _Numbers) -> list[bytes | None]:
    spans = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
    return [data[start:end] if start <= end else None for start, end in spans]


@lru_cache(maxsize=2**16)
def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


@lru_cache
def _heads(bits: int) -> list[bytes]:
    """The attributes, time delta and offset delta of a batch's first 2 ** bits records."""
    return [b"\0\0" + _varint(delta) for delta in range(2**bits)]
