"""Kafka's record format, read and written many records at a time.

kafka-python builds several objects for each record, which costs more than all that adbandit then does with it.
A record is: length, attributes, time delta, offset delta, key, value, headers. Its numbers are zigzag varints, and
a key or value is its length (-1 for none) and its bytes. See https://kafka.apache.org/documentation/#record.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from kafka.record.util import decode_varint, encode_varint
from numpy.typing import NDArray

from optimizer.stream.ports import Partition, Records

_Numbers = NDArray[np.int64]
_NO_HEADERS = b"\0"
# The most that a record takes besides its key and value.
_FRAME_BYTES = 9


class Batch(NamedTuple):
    """The uncompressed records of one batch, and what their deltas are relative to."""

    data: bytes
    size: int
    first_offset: int
    first_time: int
    # False if the broker gave the whole batch one time.
    has_time_deltas: bool = True


class Unsent:
    """Records on their way into batches."""

    def __init__(self) -> None:
        # For each record, its key and the length of its value. Most records share theirs with many others.
        self._fronts: list[bytes] = []
        self._values: list[bytes] = []

    def __len__(self) -> int:
        return len(self._values)

    def add(self, values: Sequence[bytes | None], key: bytes | None) -> Unsent:
        key_field = _varint(-1) if key is None else _varint(len(key)) + key
        lengths = [-1 if value is None else len(value) for value in values]
        self._fronts += map({length: key_field + _varint(length) for length in set(lengths)}.__getitem__, lengths)
        self._values += [value or b"" for value in values]
        return self

    def batches(self, batch_bytes: int, time: int, first_offset: int = 0) -> Iterator[Batch]:
        """A record that is larger than `batch_bytes` gets a batch to itself."""
        fronts, values, start = self._fronts, self._values, 0
        sizes = np.array([len(front) + len(value) for front, value in zip(fronts, values, strict=True)], np.int64)
        ends = (sizes + _FRAME_BYTES).cumsum()
        while start < len(values):
            room = batch_bytes + (ends[start - 1] if start else 0)
            stop = max(int(ends.searchsorted(room, "right")), start + 1)
            count, span = stop - start, slice(start, stop)
            heads, head_sizes = _heads(count.bit_length())
            lengths = (sizes[span] + head_sizes[:count] + len(_NO_HEADERS)).tolist()
            pieces = [_NO_HEADERS] * (5 * count)
            pieces[0::5] = map({length: _varint(length) for length in set(lengths)}.__getitem__, lengths)
            pieces[1::5], pieces[2::5], pieces[3::5] = heads[:count], fronts[span], values[span]
            yield Batch(b"".join(pieces), count, first_offset + start, time)
            start = stop


def unpack(partition: Partition, batches: Sequence[Batch], with_keys: bool) -> Records:
    data = b"".join(batch.data for batch in batches)
    octets = np.frombuffer(data, np.uint8)
    first_offsets, first_times, has_deltas = np.repeat(
        np.array([batch[2:] for batch in batches]), [batch.size for batch in batches], axis=0
    ).T
    # Each field starts where the one before it ends. The attributes take one byte.
    time_deltas, at = _read_varints(octets, np.array(_record_starts(data), np.int64) + 1)
    offset_deltas, at = _read_varints(octets, at)
    key_lengths, key_starts = _read_varints(octets, at)
    value_lengths, value_starts = _read_varints(octets, key_starts + np.maximum(key_lengths, 0))
    offsets = first_offsets + offset_deltas
    without_gaps = range(offsets[0], offsets[-1] + 1)
    return Records(
        partition,
        without_gaps if len(without_gaps) == len(offsets) else offsets.tolist(),
        first_times + time_deltas * has_deltas,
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


@lru_cache(maxsize=2**12)
def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


@lru_cache
def _heads(bits: int) -> tuple[list[bytes], _Numbers]:
    """The attributes, time delta and offset delta of a batch's first 2 ** bits records, and their sizes."""
    heads = [b"\0\0" + _varint(delta) for delta in range(2**bits)]
    return heads, np.array(list(map(len, heads)))
