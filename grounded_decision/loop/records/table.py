"""Many cases in one record, as named columns. Kafka's cost is per record, so they are packed.

A record names the columns that it has. One that it lacks reads as its blank value, so a column can
be added without a new format.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any, ClassVar, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Ints
from grounded_decision.loop.records.codec import Codec, Validated, require

# Well under a broker's default limit of 1 MB.
MAX_PACKED_BYTES = 500_000
_COLUMN = re.compile(r"(\w+):(\d{0,2})([biuf][1248])")
_Item = TypeVar("_Item")


def pick(items: list[_Item], rows: list[int] | slice) -> list[_Item]:
    if isinstance(rows, slice):
        return items[rows]
    return list(itemgetter(*rows)(items)) if len(rows) > 1 else [items[row] for row in rows]


@lru_cache(maxsize=32)
def layout(columns: str) -> np.dtype[np.void]:
    """The row for columns such as "cohort:i8 evidence:7f8", little-endian and unpadded."""
    found = _COLUMN.findall(columns)
    require(len(found) == len(columns.split(" ")), "its columns are unreadable")
    return np.dtype([(name, f"<{kind}", (int(n),) if n else ()) for name, n, kind in found])


class CaseTable(Validated, array_like=True):
    COLUMNS: ClassVar[str]
    # The blank values that are not zero.
    BLANKS: ClassVar[dict[str, Any]] = {}
    # The least and the most of each column that the join relies on.
    RANGES: ClassVar[dict[str, tuple[int, int]]]

    case_ids: list[bytes]
    # A row of numbers for each case.
    packed: bytes
    # Columns of text, whose blank is "".
    texts: dict[str, list[str]]
    columns: str
    # The numbers that all its cases have in common, in place of their columns. Only when encoded.
    shared: dict[str, int | float] = msgspec.field(default_factory=dict)

    @classmethod
    def of(cls, case_ids: list[bytes], texts: dict[str, list[str]], **numbers: Any) -> Self:
        rows = np.frombuffer(bytearray(_blank_row(cls)) * len(case_ids), layout(cls.COLUMNS))
        for name, values in numbers.items():
            rows[name] = values
        return cls(case_ids, rows.tobytes(), texts, cls.COLUMNS)

    @classmethod
    def like(cls, table: "CaseTable", **numbers: Any) -> Self:
        """The table's cases with this type's columns, some of them given anew."""
        rows, wanted = table.rows, layout(cls.COLUMNS).names or ()
        kept = {name: rows[name] for name in rows.dtype.names or () if name in wanted}
        return cls.of(table.case_ids, table.texts, **kept | numbers)

    def __len__(self) -> int:
        return len(self.case_ids)

    @property
    def rows(self) -> NDArray[np.void]:
        return np.frombuffer(self.packed, layout(self.columns))

    def take(self, rows: Ints | slice) -> Self:
        chosen = rows if isinstance(rows, slice) else rows.tolist()
        texts = {name: pick(values, chosen) for name, values in self.texts.items()}
        packed = np.frombuffer(self.packed, f"V{layout(self.columns).itemsize}")[rows].tobytes()
        return type(self)(pick(self.case_ids, chosen), packed, texts, self.columns, self.shared)

    def narrowed(self) -> Self:
        """To encode: a batch's cases share their time, and often much else."""
        rows, shared, kept = self.rows, {}, []
        for column in self.columns.split(" "):
            name, _, kind = column.partition(":")
            if kind in ("i8", "f8") and (bits := rows[name].view("<i8")).min() == bits.max():
                shared[name] = rows[name][0].item()
            else:
                kept.append(column)
        narrow = np.empty(len(self), layout(columns := " ".join(kept)))
        for name in narrow.dtype.names or ():
            narrow[name] = rows[name]
        return type(self)(self.case_ids, narrow.tobytes(), self.texts, columns, shared)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        texts = {
            name: list(chain.from_iterable(p.texts.get(name) or [""] * len(p) for p in parts))
            for name in dict.fromkeys(name for part in parts for name in part.texts)
        }
        case_ids = list(chain.from_iterable(part.case_ids for part in parts))
        return cls(case_ids, b"".join([part.packed for part in parts]), texts, cls.COLUMNS)

    def encode_in_parts(self, codec: Codec[Any]) -> Iterator[bytes]:
        """As many records as it takes for each to fit in a Kafka message."""
        encoded = codec.encode(self)
        if len(encoded) <= MAX_PACKED_BYTES or len(self) == 1:
            yield encoded
            return
        parts = min(len(self), len(encoded) // MAX_PACKED_BYTES + 1)
        for start, stop in pairwise(len(self) * part // parts for part in range(parts + 1)):
            yield from self.take(slice(start, stop)).encode_in_parts(codec)

    def validate(self) -> None:
        lengths = {len(self), len(self.rows), *map(len, self.texts.values())}
        require(len(lengths) == 1, "its columns are of unequal length")
        # Raises unless every id is text.
        b" ".join(self.case_ids).decode()
        if self.columns != self.COLUMNS:
            wanted = layout(self.COLUMNS).names or ()
            known = {name: number for name, number in self.shared.items() if name in wanted}
            self.packed, self.columns = self.like(self, **known).packed, self.COLUMNS
        self.shared = {}
        names, least, spans = _ranges(type(self))
        rows = self.rows
        # Below its least, a number wraps around to beyond every span.
        above_least = (np.array([rows[name] for name in names], np.int64) - least).view(np.uint64)
        require(not np.count_nonzero(above_least > spans), "a number is out of range")


@cache
def _ranges(table: type[CaseTable]) -> tuple[list[str], Ints, NDArray[np.uint64]]:
    least, most = np.array([*table.RANGES.values()]).T[:, :, None]
    return list(table.RANGES), least, (most - least).astype(np.uint64)


@cache
def _blank_row(table: type[CaseTable]) -> bytes:
    row = np.zeros(1, layout(table.COLUMNS))
    for name, value in table.BLANKS.items():
        row[name] = value
    return row.tobytes()
