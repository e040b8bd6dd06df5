"""What the join needs from a key-value store, and one that lives in memory."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Protocol

# A case's key is its id in UTF-8, in which these bytes never occur.
HEADER_KEY = b"\xf8"
TALLY_PREFIX = b"\xf9"
PENDING_PREFIX = b"\xfa"
EXPIRING_PREFIX = b"\xfb"
SLICE_PREFIX = b"\xfc"


@dataclass(slots=True)
class Changes:
    """Writes that must all survive a crash, or none."""

    keys: list[bytes] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    deleted: list[bytes] = field(default_factory=list)
    # The keys that `scan` must find. None deletes.
    blocks: dict[bytes, bytes | None] = field(default_factory=dict)

    def put(self, keys: list[bytes], values: list[bytes]) -> None:
        self.keys += keys
        self.values += values


class Store(Protocol):
    def get(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The blocks from `start` up to but not including `stop`, in order."""

    def write(self, changes: Changes) -> None: ...


class MemoryStore:
    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._block_keys: list[bytes] = []

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self._values.get, keys))

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        keys = self._block_keys
        following = map(keys.__getitem__, range(bisect_left(keys, start), len(keys)))
        return ((key, self._values[key]) for key in takewhile(stop.__gt__, following))

    def write(self, changes: Changes) -> None:
        values = self._values
        values.update(zip(changes.keys, changes.values, strict=True))
        for key in changes.deleted:
            values.pop(key, None)
        for key, block in changes.blocks.items():
            if values.pop(key, None) is not None:
                del self._block_keys[bisect_left(self._block_keys, key)]
            if block is not None:
                values[key] = block
                insort(self._block_keys, key)
