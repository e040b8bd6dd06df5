"""The framing of the join's stored records: a byte for the format version, then MessagePack."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.errors import NewerFormatError, UserError

FORMAT = 1
_PREFIX = bytes([FORMAT])
_Record = TypeVar("_Record")


class Codec(Generic[_Record]):
    def __init__(self, what: str, record_type: Any) -> None:
        self._what = what
        self._decoder: msgspec.msgpack.Decoder[_Record] = msgspec.msgpack.Decoder(record_type)

    def encode(self, record: _Record) -> bytes:
        return _PREFIX + msgspec.msgpack.encode(record)

    def encode_in_parts(
        self, build: Callable[[Ints], _Record], rows: Ints, max_bytes: int
    ) -> Iterator[bytes]:
        """`build(rows)`, encoded in as many records as it takes to stay within `max_bytes`."""
        encoded = self.encode(build(rows))
        if len(encoded) <= max_bytes or len(rows) == 1:
            yield encoded
            return
        for part in np.array_split(rows, min(len(rows), len(encoded) // max_bytes + 1)):
            yield from self.encode_in_parts(build, part, max_bytes)

    def decode(self, data: bytes | None) -> _Record:
        if data and FORMAT < data[0] < ord(" "):
            raise NewerFormatError(
                f"a {self._what} has format {data[0]}, and this release reads {FORMAT}. "
                "Upgrade this worker."
            )
        try:
            if not data or data[0] != FORMAT:
                raise msgspec.DecodeError("it has no format version")
            return self._decoder.decode(memoryview(data)[1:])
        except (msgspec.DecodeError, ValueError) as error:
            raise UserError(
                f"a {self._what} cannot be read ({error}). Only workers may write these."
            ) from None
