"""Many byte strings kept as columns of pieces, so that they are copied only once, at the end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Lengths = NDArray[np.int64]
# Python takes 80 bytes of its own for each piece that it joins, and they should stay in the cache.
_JOINED_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class Pieces:
    """Each string is one piece from every column. A column that is `bytes` serves them all."""

    columns: tuple[bytes | Sequence[Any], ...]
    lengths: Lengths

    @classmethod
    def of(cls, strings: Sequence[Any]) -> Self:
        """Of bytes, or anything else with a buffer."""
        return cls((strings,), np.fromiter(map(len, strings), np.int64, len(strings)))

    @classmethod
    def chosen(cls, table: Sequence[bytes], places: NDArray[np.integer]) -> Self:
        lengths = cls.of(table).lengths[places]
        if len(table) == 1:
            return cls((table[0],), lengths)
        return cls((np.array(table, object)[places].tolist(),), lengths)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Of parts that `of` made."""
        strings: list[Any] = []
        for part in parts:
            (column,) = part.columns
            strings += column
        return cls((strings,), np.concatenate([part.lengths for part in parts]))

    def __len__(self) -> int:
        return len(self.lengths)

    def __add__(self, after: "Pieces | bytes") -> "Pieces":
        if isinstance(after, bytes):
            return Pieces(_beside(self.columns, (after,)), self.lengths + len(after))
        return Pieces(_beside(self.columns, after.columns), self.lengths + after.lengths)

    def __radd__(self, before: bytes) -> "Pieces":
        return Pieces(_beside((before,), self.columns), self.lengths + len(before))

    def removesuffix(self, suffix: bytes) -> "Pieces":
        """Of strings to which it was added as bytes."""
        *others, last = self.columns
        assert isinstance(last, bytes) and last.endswith(suffix)
        return Pieces((*others, last.removesuffix(suffix)), self.lengths - len(suffix))

    def joined(self, start: int, stop: int) -> Iterator[bytes]:
        """These strings one after the other, in a few parts."""
        width = len(self.columns)
        for first in range(start, stop, _JOINED_AT_ONCE):
            last = min(first + _JOINED_AT_ONCE, stop)
            pieces: list[Any] = list(self.columns) * (last - first)
            for place, column in enumerate(self.columns):
                if not isinstance(column, bytes):
                    pieces[place::width] = column[first:last]
            yield b"".join(pieces)

    def tolist(self) -> list[bytes]:
        columns = (repeat(c, len(self)) if isinstance(c, bytes) else c for c in self.columns)
        return list(map(b"".join, zip(*columns, strict=True)))


def _beside(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    if isinstance(left[-1], bytes) and isinstance(right[0], bytes):
        return (*left[:-1], left[-1] + right[0], *right[1:])
    return left + right
