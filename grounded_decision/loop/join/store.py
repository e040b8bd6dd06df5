"""What the join needs from a store of keys and of runs, and one that lives in memory."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Protocol

from grounded_decision.loop.join.runs import CaseRows, Run

# In format 1 a case's key was its id in UTF-8, in which these bytes never occur.
HEADER_KEY = b"\xf8"
TALLY_PREFIX = b"\xf9"
PENDING_PREFIX = b"\xfa"
# Format 1 alone: lists of the cases to delete.
EXPIRING_PREFIX = b"\xfb"
SLICE_PREFIX = b"\xfc"
JOURNAL_PREFIX = b"\xfd"
REPORTS_PREFIX = b"\xfe"


def after(prefix: bytes) -> bytes:
    return bytes([prefix[0] + 1])


@dataclass(slots=True)
class Changes:
    """Writes that must all survive a crash, or none."""

    keys: list[bytes] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    deleted: list[bytes] = field(default_factory=list)
    # The keys that `scan` must find. None deletes.
    blocks: dict[bytes, bytes | None] = field(default_factory=dict)
    # The numbers of the runs that are needed from then on, if that has changed.
    runs: list[int] | None = None

    def put(self, keys: list[bytes], values: list[bytes]) -> None:
        self.keys += keys
        self.values += values


class Store(Protocol):
    # How many changed cases may wait in memory before they are saved as a run.
    rows_in_memory: int

    def get(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The blocks from `start` up to but not including `stop`, in order."""

    def write(self, changes: Changes) -> None: ...

    def save_run(self, number: int, parts: Iterator[CaseRows]) -> Run: ...

    def open_run(self, number: int) -> Run: ...


class MemoryStore:
    rows_in_memory = 100_000

    def __init__(self) -> None:
        self._runs: dict[int, Run] = {}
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
        if changes.runs is not None:
            self._runs = {number: self._runs[number] for number in changes.runs}

    def save_run(self, number: int, parts: Iterator[CaseRows]) -> Run:
        self._runs[number] = Run.of(parts)
        return self._runs[number]

    def open_run(self, number: int) -> Run:
        return self._runs[number]
