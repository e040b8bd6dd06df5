"""The framing of stored records: a byte for the format, a signature, then MessagePack."""

import zlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from msgspec.msgpack import Decoder

from grounded_decision.errors import NewerFormatError, UserError

FORMAT = 2
# Every format from 2 on has it, so that stray bytes cannot pass for a later release's record.
_SIGNATURE = b"\xc1gd"
_PREFIX = bytes([FORMAT]) + _SIGNATURE
_Record = TypeVar("_Record")


class Validated(msgspec.Struct, gc=False):
    """A record with rules beyond the types of its fields."""

    def validate(self) -> None:
        """Called once it is decoded. Raises ValueError."""
        raise NotImplementedError


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


class Codec(Generic[_Record]):
    def __init__(
        self,
        what: str,
        record_type: Any,
        from_format_1: Callable[[Any], Any] = lambda same: same,
        *,
        compressed: bool = False,
    ) -> None:
        """`from_format_1` maps the lists and dicts of an old record to those of today's."""
        self._what, self._from_format_1, self._compressed = what, from_format_1, compressed
        self._decoder: Decoder[_Record] = Decoder(record_type, dec_hook=_unpack_array)

    def encode(self, record: _Record) -> bytes:
        body = msgspec.msgpack.encode(record, enc_hook=_pack_array)
        return _PREFIX + (zlib.compress(body, 1) if self._compressed else body)

    def decode(self, data: bytes | None) -> _Record:
        """Raises NewerFormatError for a later release's record, and UserError for junk."""
        data = data or b""
        if data.startswith(_SIGNATURE, 1) and data[0] > FORMAT:
            raise NewerFormatError(
                f"a {self._what} has format {data[0]}, and this release reads up to {FORMAT}. "
                "Upgrade this worker."
            )
        try:
            if data.startswith(_PREFIX):
                record = self._decoder.decode(self._body(data, len(_PREFIX)))
            else:
                require(data.startswith(b"\x01"), "it has no format version")
                upgraded = self._from_format_1(msgspec.msgpack.decode(self._body(data, 1)))
                record = self._decoder.decode(msgspec.msgpack.encode(upgraded))
            if isinstance(record, Validated):
                record.validate()
        except (
            msgspec.DecodeError,
            ValueError,
            TypeError,
            OverflowError,
            RecursionError,
            zlib.error,
        ) as error:
            raise UserError(
                f"a {self._what} cannot be read ({error}). Only workers may write these."
            ) from None
        return record

    def _body(self, data: bytes, start: int) -> bytes | memoryview:
        body = memoryview(data)[start:]
        return zlib.decompress(body) if self._compressed else body


def _pack_array(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    # Column by column, the high bytes of small counts form long runs of zeros.
    planes = np.frombuffer(array.tobytes("F"), np.uint8).reshape(-1, array.itemsize).T
    return array.dtype.str, array.shape, planes.tobytes()


def _unpack_array(_type: type, packed: Any) -> Any:
    dtype, shape, planes = packed
    data = np.frombuffer(planes, np.uint8).reshape(np.dtype(dtype).itemsize, -1).T.tobytes()
    return np.frombuffer(data, dtype).reshape(shape, order="F").copy()
