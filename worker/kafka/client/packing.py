"""Records as Kafka's batches: https://kafka.apache.org/documentation/#recordbatch

aiokafka's builder gives the same bytes, but takes several times as long.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from aiokafka.record.util import encode_varint
from numpy.typing import NDArray

from grounded_decision.pieces import Lengths, Pieces

Headers = list[tuple[str, bytes]]
Strings = Pieces | Sequence[bytes | None]

# First offset, length, leader epoch, magic, and the checksum of all that follows.
_UNCHECKED = struct.Struct(">qiibI")
# Attributes, last offset delta, first and last time, producer id and epoch, sequence, count.
_CHECKED = struct.Struct(">hiqqqhii")
_LENGTH_FROM, _MAGIC, _TRANSACTIONAL = 12, 2, 0x10
_NULL, _NO_HEADERS = -1, b"\0"
# A record's attributes and time delta.
_ZEROS = b"\0\0"
# At most, for a batch's header and for what precedes a record's key.
_BATCH_OVERHEAD, _RECORD_OVERHEAD = 100, 10
_TABULATED = 8192


class Packed(NamedTuple):
    """A batch but for its header, which only its producer can make."""

    buffers: list[bytes]
    records: int

    def sealed(
        self, timestamp_ms: int, is_transactional: bool, producer: tuple[int, int, int]
    ) -> list[bytes]:
        """`producer` is its id, its epoch and the first record's sequence number."""
        attributes, count = _TRANSACTIONAL if is_transactional else 0, self.records
        checked = _CHECKED.pack(attributes, count - 1, timestamp_ms, timestamp_ms, *producer, count)
        checksum = reduce(google_crc32c.extend, self.buffers, google_crc32c.value(checked))
        size = _UNCHECKED.size - _LENGTH_FROM + len(checked) + sum(map(len, self.buffers))
        return [_UNCHECKED.pack(0, size, -1, _MAGIC, checksum) + checked, *self.buffers]


def pack(
    spans: Iterable[tuple[int, int]],
    keys: Strings,
    values: Strings,
    headers: Sequence[Headers] | None,
    max_bytes: int,
) -> Iterator[tuple[int, Packed]]:
    """`spans` has a partition and a count for each run of the records. So has each batch."""
    if not len(values):
        return
    bodies = _framed(keys) + _framed(values)
    bodies += _NO_HEADERS if headers is None else Pieces.of(list(map(_encode_headers, headers)))
    totals, room = (bodies.lengths + _RECORD_OVERHEAD).cumsum(), max_bytes - _BATCH_OVERHEAD
    offsets, cuts, start, used = np.arange(len(bodies)), [], 0, 0
    for partition, count in spans:
        end = start + count
        while start < end:
            stop = min(max(int(totals.searchsorted(used + room, "right")), start + 1), end)
            offsets[start:stop] -= start
            cuts.append((partition, start, stop))
            start, used = stop, totals[stop - 1]
    records = _varints(offsets, before=_ZEROS) + bodies
    records = _varints(records.lengths) + records
    for partition, start, stop in cuts:
        yield partition, Packed([*records.joined(start, stop)], stop - start)


def _framed(strings: Any) -> Pieces:
    """Each after its length, which is -1 for a null."""
    if isinstance(strings, Pieces):
        return _varints(strings.lengths) + strings
    if all(strings) or None not in strings:
        return _framed(Pieces.of(strings))
    lengths = np.array([_NULL if each is None else len(each) for each in strings], np.int64)
    return _varints(lengths) + Pieces(([each or b"" for each in strings],), lengths.clip(0))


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


def _varints(numbers: Lengths, before: bytes = b"") -> Pieces:
    least, most = int(numbers.min()), int(numbers.max())
    if least == most:
        only = before + _varint(least)
        return Pieces((only,), np.full(len(numbers), len(only)))
    (varints, lengths), places = _table(before), numbers - _NULL
    encoded, widths = varints.take(places, mode="clip"), lengths.take(places, mode="clip")
    for row in (numbers >= _TABULATED).nonzero()[0].tolist() if most >= _TABULATED else ():
        encoded[row] = before + _varint(int(numbers[row]))
        widths[row] = len(encoded[row])
    return Pieces((encoded.tolist(),), widths)


@cache
def _table(before: bytes) -> tuple[NDArray[np.object_], Lengths]:
    encoded = [before + _varint(number) for number in range(_NULL, _TABULATED)]
    return np.array(encoded, object), Pieces.of(encoded).lengths
