"""One partition's part of a fetch, unpacked only as far as its records are asked for.

aiokafka decompresses a whole record batch at once, which can take thousands of times its size.
"""

import gzip
import io
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import cramjam
import google_crc32c
import lz4.frame
import zstandard
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException, UnsupportedCodecError
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

from worker.kafka.client.records import Records, Unpack

# What a record costs to hold and to answer, however short it is.
RECORD_OVERHEAD_BYTES = 128
# A larger record in a compressed batch is passed on cut, as bytes that no reader accepts.
MAX_UNPACKED_RECORD_BYTES = 16 * 2**20
_PIECE_BYTES = 2 * 2**20

# A record batch's header: https://kafka.apache.org/documentation/#recordbatch
_START = struct.Struct(">qi4xb4xhi")  # first offset, length, magic, attributes, last offset delta
_LENGTH_AT, _LENGTH_FROM, _CODEC_AT, _COUNT_AT, _RECORDS_AT = 8, 12, 22, 57, 61
_MAGIC_AT, _CHECKSUM_AT, _CHECKED_FROM = 16, 17, 21
_CODEC_BITS = 0b111
_STREAMS: dict[int, Callable[[io.BytesIO], Any]] = {
    1: gzip.open,
    # It cannot shrink anything more than about twentyfold.
    2: lambda packed: io.BytesIO(snappy_decode(packed.getvalue())),
    3: lz4.frame.open,
    4: lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}
_UNREADABLE = (
    *(OSError, EOFError, RuntimeError, ValueError, IndexError, KeyError),
    *(zlib.error, zstandard.ZstdError, cramjam.DecompressionError),
    *(CorruptRecordException, UnsupportedCodecError),
)

# Records, their bytes, the offset after them, and how to get them again.
_Piece = tuple[list[Any], int, int, Unpack | None]


class UnreadableBatchError(Exception):
    def __init__(self, offset: int, next_offset: int) -> None:
        super().__init__(f"the batch at offset {offset} fails its checksum or cannot be unpacked")
        self.next_offset = next_offset


class Fetched:
    """`aborted` has the producer id and first offset of each aborted transaction in `data`."""

    def __init__(self, data: bytes, offset: int, aborted: Sequence[tuple[int, int]]) -> None:
        self.size, self.position = len(data), offset
        spans = list(_spans(data))
        self.end = max(spans[-1][2], offset) if spans else offset
        self._pieces = _committed_pieces(data, spans, aborted)
        self._rest: _Piece | None = None
        self.error: UnreadableBatchError | None = None

    def take(self, max_bytes: int, taken: Records) -> int:
        """Adds the next records, and returns their bytes. It stops early at `end` or an `error`."""
        used = 0
        while used < max_bytes and self.position < self.end and not self.error:
            try:
                records, size, after, again = self._rest or self._next_piece()
            except UnreadableBatchError as error:
                self.error = error
                break
            self._rest = None
            if size > max_bytes - used and len(records) > 1:
                count = max(len(records) * (max_bytes - used) // size, 1)
                self._rest = records[count:], size - size * count // len(records), after, None
                self.position = records[count].offset
                taken.add(records[:count])
                return max_bytes
            taken.add(records, again)
            used, self.position = used + size, max(after, self.position)
        return used

    def _next_piece(self) -> _Piece:
        records, size, after, again = next(self._pieces)
        # A fetch starts with the whole batch that its offset falls in.
        if records and records[0].offset < self.position:
            wanted = [record for record in records if record.offset >= self.position]
            records, size, again = wanted, size * len(wanted) // len(records), None
        return records, size + RECORD_OVERHEAD_BYTES * len(records), after, again


def _spans(data: bytes) -> Iterator[tuple[slice, int, int]]:
    """Each whole batch's bytes, codec and next offset. A fetch may end in part of one."""
    start = 0
    while start + _START.size <= len(data):
        first, length, magic, attributes, last = _START.unpack_from(data, start)
        if (stop := start + _LENGTH_FROM + length) > len(data):
            return
        # Batches from before Kafka 0.11 bear their last offset, and are left to aiokafka.
        codec, last = (attributes & _CODEC_BITS, last) if magic >= 2 else (0, 0)
        yield slice(start, stop), codec, first + last + 1
        start = stop


def _committed_pieces(
    data: bytes, spans: list[tuple[slice, int, int]], aborted: Sequence[tuple[int, int]]
) -> Iterator[_Piece]:
    to_come = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    batches = MemoryRecords(data)
    for span, codec, after in spans:
        try:
            batch = batches.next_batch()
            if not _is_intact(batch, data, span):
                raise CorruptRecordException
            while to_come and to_come[-1][1] < after:
                aborting.add(to_come.pop()[0])
            if batch.is_control_batch:
                # Compaction leaves a marker's batch empty once its transaction's records are gone.
                if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in batch):
                    aborting.discard(batch.producer_id)
                yield [], 0, after, None
            elif batch.producer_id in aborting and batch.is_transactional:
                yield [], 0, after, None
            elif codec:
                yield from _decompressed(batch, data[span], codec)
                yield [], 0, after, None
            else:
                yield list(batch), span.stop - span.start, after, partial(_unpack, data, span)
        except _UNREADABLE as error:
            raise UnreadableBatchError(_START.unpack_from(data, span.start)[0], after) from error


def _is_intact(batch: Any, data: bytes, span: slice) -> bool:
    start = span.start
    if data[start + _MAGIC_AT] < 2:
        return bool(batch.validate_crc())
    # aiokafka's own check takes over ten times as long.
    checksum: int = google_crc32c.value(data[start + _CHECKED_FROM : span.stop])
    return checksum == int.from_bytes(data[start + _CHECKSUM_AT : start + _CHECKED_FROM])


def _decompressed(batch: Any, packed: bytes, codec: int) -> Iterator[_Piece]:
    left = int.from_bytes(packed[_COUNT_AT:_RECORDS_AT])
    stream, data = _STREAMS[codec](io.BytesIO(packed[_RECORDS_AT:])), b""
    while left:
        data += (more := stream.read(_PIECE_BYTES))
        count, size = (left, len(data)) if len(more) < _PIECE_BYTES else _whole_records(data)
        if count:
            again = partial(_unpack, _as_batch(packed, count, data[:size]))
            records, data = again(), data[size:]
        elif len(data) > MAX_UNPACKED_RECORD_BYTES:
            records, size, data, again = [_cut_record(batch, data, stream)], len(data), b"", None
        else:
            continue
        left -= len(records)
        yield records, size, records[-1].offset + 1, again


def _whole_records(data: bytes) -> tuple[int, int]:
    """How many records lie whole at the start of `data`, and their bytes."""
    count = size = 0
    # Each starts with its length, in at most five bytes.
    while size + 5 < len(data):
        length, start = decode_varint(data, size)
        if length <= 0:
            raise CorruptRecordException
        if start + length > len(data):
            break
        count, size = count + 1, start + length
    return count, size


def _as_batch(packed: bytes, count: int, records: bytes) -> bytes:
    """As an uncompressed batch of their own, under the same header."""
    header = bytearray(packed[:_RECORDS_AT])
    header[_LENGTH_AT:_LENGTH_FROM] = (_RECORDS_AT - _LENGTH_FROM + len(records)).to_bytes(4)
    header[_CODEC_AT] &= ~_CODEC_BITS
    header[_COUNT_AT:] = count.to_bytes(4)
    return bytes(header) + records


def _unpack(data: bytes, span: slice = slice(None)) -> list[Any]:
    return list(MemoryRecords(data[span]).next_batch())


def _cut_record(batch: Any, data: bytes, stream: Any) -> Any:
    length, start = decode_varint(data, 0)
    time_delta, at = decode_varint(data, start + 1)
    offset_delta, _ = decode_varint(data, at)
    stream.seek(start + length - len(data), io.SEEK_CUR)
    offset, timestamp = batch.base_offset + offset_delta, batch.first_timestamp + time_delta
    return SimpleNamespace(offset=offset, timestamp=timestamp, key=None, value=data, headers=[])
