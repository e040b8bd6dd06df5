"""Many of Kafka's records, with their values and times at hand.

A record is four objects. Most readers need one of them, and keeping them all for a whole batch
costs more, in misses of the processor's cache, than unpacking them again for the readers that do.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

Unpack = Callable[[], Iterable[Any]]
# So few are likely to be large, or to be read whole.
_KEPT_WHOLE = 64


class Records(Sequence[Any]):
    def __init__(self, records: Sequence[Any] = ()) -> None:
        self.values: list[bytes | None] = []
        self.times_ms = array("q")
        self._whole: list[Any] = []
        # What follows `_whole`.
        self._parts: list[Unpack] = []
        self.add(records)

    @classmethod
    def joined(cls, parts: Iterable["Records"]) -> Self:
        joined = cls()
        for part in parts:
            joined.values += part.values
            joined.times_ms += part.times_ms
            joined._parts.append(part._unpacked)
        return joined

    def add(self, records: Sequence[Any], again: Unpack | None = None) -> None:
        """`again` gives the same records anew."""
        self.values += [record.value for record in records]
        self.times_ms.fromlist([record.timestamp or 0 for record in records])
        self._parts.append(again if again and len(records) > _KEPT_WHOLE else records.__iter__)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._unpacked())

    def __getitem__(self, place: Any) -> Any:
        if not isinstance(place, slice):
            return self._unpacked()[place]
        part = Records()
        part.values, part.times_ms = self.values[place], self.times_ms[place]
        part._parts.append(lambda: self._unpacked()[place])
        return part

    def _unpacked(self) -> list[Any]:
        if self._parts:
            self._whole += [record for unpack in self._parts for record in unpack()]
            self._parts = []
        return self._whole
