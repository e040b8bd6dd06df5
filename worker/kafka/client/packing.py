"""Records as one of Kafka's batches: https://kafka.apache.org/documentation/#recordbatch

aiokafka's builder gives the same bytes, but takes twice as long, mostly for its checksum.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self

import google_crc32c
import numpy as np
from aiokafka.record.util import encode_varint
from numpy.typing import NDArray

Headers = list[tuple[str, bytes]]
Lengths = NDArray[np.int64]

# First offset, length, leader epoch, magic, and the checksum of all that follows.
_UNCHECKED = struct.Struct(">qiibI")
# Attributes, last offset delta, first and last time, producer id and epoch, sequence, count.
_CHECKED = struct.Struct(">hiqqqhii")
_LENGTH_FROM, _MAGIC, _TRANSACTIONAL = 12, 2, 0x10
_NULL, _NO_HEADERS = -1, b"\0"
# A record's attributes and time delta.
_ZEROS = b"\0\0"
_TABULATED = 4096
# The least numbers that take 2, 3, 4 and 5 bytes as a varint.
_WIDER_FROM = np.array([2**6, 2**13, 2**20, 2**27])


@dataclass(frozen=True, slots=True)
class Column:
    """One part of each record. A null is empty, with a length of -1."""

    parts: Sequence[bytes]
    lengths: Lengths

    @classmethod
    def of(cls, items: Sequence[Any]) -> Self:
        try:
            return cls(items, np.fromiter(map(len, items), np.int64, len(items)))
        except TypeError:
            lengths = [_NULL if item is None else len(item) for item in items]
            return cls([item or b"" for item in items], np.array(lengths, np.int64))

    @classmethod
    def of_headers(cls, headers: Sequence[Headers] | None, count: int) -> Self:
        if headers is None:
            return cls([_NO_HEADERS] * count, np.ones(count, np.int64))
        return cls.of(list(map(_encode_headers, headers)))

    def __getitem__(self, rows: slice) -> "Column":
        return Column(self.parts[rows], self.lengths[rows])


def pack_records(keys: Column, values: Column, headers: Column) -> bytes:
    count = len(values.parts)
    offsets = np.arange(count)
    lengths = len(_ZEROS) + _width(offsets) + headers.lengths
    for column in (keys, values):
        lengths += _width(column.lengths) + np.maximum(column.lengths, 0)
    columns = (
        _varints(lengths),
        _varints(offsets, before=_ZEROS),
        _varints(keys.lengths),
        keys.parts,
        _varints(values.lengths),
        values.parts,
        headers.parts,
    )
    pieces = [b""] * (count * len(columns))
    for place, parts in enumerate(columns):
        pieces[place :: len(columns)] = parts
    return b"".join(pieces)


def pack_batch(
    records: bytes,
    count: int,
    timestamp_ms: int,
    is_transactional: bool,
    producer: tuple[int, int, int],
) -> bytes:
    """`producer` is its id, its epoch and the first record's sequence number."""
    attributes = _TRANSACTIONAL if is_transactional else 0
    checked = _CHECKED.pack(attributes, count - 1, timestamp_ms, timestamp_ms, *producer, count)
    checksum = google_crc32c.extend(google_crc32c.value(checked), records)
    length = _UNCHECKED.size - _LENGTH_FROM + len(checked) + len(records)
    return _UNCHECKED.pack(0, length, -1, _MAGIC, checksum) + checked + records


def _encode_headers(headers: Headers) -> bytes:
    pieces = [_varint(len(headers))]
    for name, value in headers:
        pieces += _header_name(name), _varint(len(value)), value
    return b"".join(pieces)


@lru_cache(maxsize=256)
def _header_name(name: str) -> bytes:
    return _varint(len(encoded := name.encode())) + encoded


@lru_cache(maxsize=_TABULATED)
def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def _varints(numbers: Lengths, before: bytes = b"") -> list[bytes]:
    encoded: list[bytes] = _table(before).take(numbers - _NULL, mode="clip").tolist()
    for row in (numbers >= _TABULATED).nonzero()[0].tolist():
        encoded[row] = before + _varint(int(numbers[row]))
    return encoded


@cache
def _table(before: bytes) -> NDArray[np.object_]:
    return np.array([before + _varint(number) for number in range(_NULL, _TABULATED)], object)


def _width(numbers: Lengths) -> Lengths:
    return _WIDER_FROM.searchsorted(numbers, "right") + 1
