"""The framing of stored records: a byte for the format, a signature, then MessagePack."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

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
        self, what: str, record_type: Any, from_format_1: Callable[[Any], Any] = lambda same: same
    ) -> None:
        """`from_format_1` maps the lists and dicts of an old record to those of today's."""
        self._what, self._from_format_1 = what, from_format_1
        self._decoder: msgspec.msgpack.Decoder[_Record] = msgspec.msgpack.Decoder(record_type)

    def encode(self, record: _Record) -> bytes:
        return _PREFIX + msgspec.msgpack.encode(record)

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
                record = self._decoder.decode(memoryview(data)[len(_PREFIX) :])
            else:
                require(data.startswith(b"\x01"), "it has no format version")
                upgraded = self._from_format_1(msgspec.msgpack.decode(memoryview(data)[1:]))
                record = self._decoder.decode(msgspec.msgpack.encode(upgraded))
            if isinstance(record, Validated):
                record.validate()
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
            raise UserError(
                f"a {self._what} cannot be read ({error}). Only workers may write these."
            ) from None
        return record
