"""The join's sorted runs of cases as files: the rows, then their keys and filter, with a checksum.

No file is synced. One that a crash has left incomplete is found out before it is used, and the
store is then rebuilt from the ledger.
"""

import mmap
import os
import resource
import weakref
import zlib
from collections.abc import Callable, Iterator
from itertools import repeat
from pathlib import Path
from typing import NoReturn

import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.loop.join.runs import FILTER_BYTES, CaseRows, Run, filter_of, joined, keys_of
from grounded_decision.loop.records.join_state import CASE

_KEY_BYTES = _CHECKSUM_BYTES = 4
_HUGE_PAGE = 2**21
_MAPPED_AT_ONCE = 2**25
# A page fault takes about as long as this many calls that read a row each.
_CALLS_PER_FAULT = 4
# The words of a row add up to this, which a page of zeros does not.
_SOUND = np.uint32(0x9E3779B9)


def _sums(cases: CaseRows) -> np.ndarray:
    words = cases.view("<u4").reshape(-1, CASE.itemsize // 4)
    sums: np.ndarray = np.einsum("ij->i", words)
    return sums


def write_run(path: Path, parts: Iterator[CaseRows]) -> None:
    """In whole huge pages, which Linux can then cache as such, and map in one fault each."""
    unwritten = bytearray()
    with path.open("wb") as file:
        for piece in _pieces(parts):
            unwritten += piece
            whole = len(unwritten) // _HUGE_PAGE * _HUGE_PAGE
            file.write(memoryview(unwritten)[:whole])
            del unwritten[:whole]
        file.write(unwritten)


def _pieces(parts: Iterator[CaseRows]) -> Iterator[bytes | bytearray | memoryview]:
    keys = bytearray()
    for cases in parts:
        cases["check"] += _SOUND - _sums(cases)
        yield cases.view(np.uint8).data
        keys += keys_of(cases["name"]).astype("<u4").data
    bits = filter_of(np.frombuffer(keys, "<u4")).data
    yield from (keys, bits, zlib.crc32(bits, zlib.crc32(keys)).to_bytes(_CHECKSUM_BYTES, "little"))


class FileRun(Run):
    def __init__(self, path: Path, damaged: Callable[[str], NoReturn]) -> None:
        self._name, self._damaged = path.name, damaged
        count, extra = divmod(path.stat().st_size, CASE.itemsize + _KEY_BYTES + FILTER_BYTES)
        if extra != _CHECKSUM_BYTES:
            damaged(f"{path.name} is cut short")
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._map = mmap.mmap(self._file, 0, prot=mmap.PROT_READ)
        # Of the last look-up through the map. It depends on the size of the system's pages.
        self._faults = 0
        self._row_bytes = count * CASE.itemsize
        index = np.frombuffer(self._map, np.uint8)[self._row_bytes : -_CHECKSUM_BYTES]
        keys, self.filter = index[: count * _KEY_BYTES].view("<u4"), index[count * _KEY_BYTES :]
        if zlib.crc32(index.data) != int.from_bytes(self._map[-_CHECKSUM_BYTES:], "little"):
            damaged(f"the keys in {path.name} fail their checksum")
        # Else a row that is not in the page cache would be read with all its neighbours.
        self._map.madvise(mmap.MADV_RANDOM)
        super().__init__(np.frombuffer(self._map, CASE, count), keys)

    def read(self, places: Ints | slice) -> CaseRows:
        if isinstance(places, slice):
            first = places.start * CASE.itemsize // mmap.PAGESIZE * mmap.PAGESIZE
            self._map.madvise(mmap.MADV_WILLNEED, first, places.stop * CASE.itemsize - first)
            cases = self._read_mapped([np.arange(places.start, places.stop)])
        elif len(places) < _CALLS_PER_FAULT * self._faults:
            starts = (places * CASE.itemsize).tolist()
            rows = map(os.pread, repeat(self._file), repeat(CASE.itemsize), starts)
            cases = np.frombuffer(b"".join(rows), CASE)
        else:
            before, parts = _page_faults(), self._row_bytes // _MAPPED_AT_ONCE + 1
            cases = self._read_mapped(np.array_split(places, parts))
            self._faults = _page_faults() - before
        if np.count_nonzero(_sums(cases) != _SOUND):
            self._damaged(f"a case in {self._name} fails its checksum")
        return cases

    def _read_mapped(self, parts: list[Ints]) -> CaseRows:
        rows, pages = [], self._row_bytes // mmap.PAGESIZE
        for places in parts:
            rows.append(super().read(places))
            # The rows stay in the page cache, which the system can reclaim, and leave this process.
            self._map.madvise(mmap.MADV_DONTNEED, 0, pages * mmap.PAGESIZE)
        return rows[0] if len(rows) == 1 else joined(rows)


def _page_faults() -> int:
    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return usage.ru_minflt + usage.ru_majflt
