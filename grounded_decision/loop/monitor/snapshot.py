"""The monitor's settled state, and the bytes that hand it to the next owner."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.monitor.segment_risk import Watch
from grounded_decision.loop.monitor.tally import COLUMNS

FORMAT = 1


@dataclass(slots=True)
class Settled:
    through: int = 0
    totals: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))
    # One for each segment of the params as they were at this offset.
    segmented_since: int = -1
    watches: list[Watch] = field(default_factory=list)


def _pack(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    # Column by column, the high bytes of small counts form long runs of zeros.
    planes = np.frombuffer(array.tobytes("F"), np.uint8).reshape(-1, array.itemsize).T
    return array.dtype.str, array.shape, planes.tobytes()


def _unpack(_type: type, packed: Any) -> Any:
    dtype, shape, planes = packed
    data = np.frombuffer(planes, np.uint8).reshape(np.dtype(dtype).itemsize, -1).T.tobytes()
    return np.frombuffer(data, dtype).reshape(shape, order="F").copy()


def encode(settled: Settled) -> bytes:
    return bytes([FORMAT]) + zlib.compress(msgspec.msgpack.encode(settled, enc_hook=_pack), 1)


def decode(snapshot: bytes) -> Settled:
    if snapshot and snapshot[0] > FORMAT:
        raise NewerFormatError(
            f"The monitor's snapshot has format {snapshot[0]} and this release reads up to "
            f"{FORMAT}: upgrade grounded-decision."
        )
    try:
        return msgspec.msgpack.decode(zlib.decompress(snapshot[1:]), type=Settled, dec_hook=_unpack)
    except (zlib.error, msgspec.DecodeError) as error:
        raise UserError(f"The monitor's snapshot is damaged: {error}") from None
