"""The join's sorted runs of cases as files: the rows, then their keys, then the keys' checksum.

No file is synced. One that a crash has left incomplete is found out before it is used, and the
store is then rebuilt from the ledger.
"""

import mmap
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.loop.join.runs import CaseRows, Run, keys_of
from grounded_decision.loop.records.join_state import CASE

_KEY_BYTES = _CHECKSUM_BYTES = 4
# The words of a row add up to this, which a page of zeros does not.
_SOUND = np.uint32(0x9E3779B9)


def _sums(cases: CaseRows) -> np.ndarray:
    words = cases.view("<u4").reshape(-1, CASE.itemsize // 4)
    sums: np.ndarray = np.einsum("ij->i", words)
    return sums


def write_run(path: Path, parts: Iterator[CaseRows]) -> None:
    keys = []
    with path.open("wb") as file:
        for cases in parts:
            cases["check"] += _SOUND - _sums(cases)
            file.write(cases.view(np.uint8).data)
            keys.append(keys_of(cases["name"]).astype("<u4").tobytes())
        file.write(joined := b"".join(keys))
        file.write(zlib.crc32(joined).to_bytes(_CHECKSUM_BYTES, "little"))


class FileRun(Run):
    def __init__(self, path: Path, damaged: Callable[[str], NoReturn]) -> None:
        self._name, self._damaged = path.name, damaged
        count, extra = divmod(path.stat().st_size, CASE.itemsize + _KEY_BYTES)
        if extra != _CHECKSUM_BYTES:
            damaged(f"{path.name} is cut short")
        with path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self._row_bytes = count * CASE.itemsize
        keys = np.frombuffer(self._map, "<u4", count, self._row_bytes)
        if zlib.crc32(keys.data) != int.from_bytes(self._map[-_CHECKSUM_BYTES:], "little"):
            damaged(f"the keys in {path.name} fail their checksum")
        # Else a row that is not in the page cache would be read with all its neighbours.
        self._map.madvise(mmap.MADV_RANDOM)
        super().__init__(np.frombuffer(self._map, CASE, count), keys)

    def read(self, places: Ints | slice) -> CaseRows:
        if isinstance(places, slice):
            first = places.start * CASE.itemsize // mmap.PAGESIZE * mmap.PAGESIZE
            self._map.madvise(mmap.MADV_WILLNEED, first, places.stop * CASE.itemsize - first)
        cases = np.frombuffer(bytearray(super().read(places).view(np.uint8).data), CASE)
        # The rows stay in the page cache, which the system can reclaim, and leave this process.
        self._map.madvise(mmap.MADV_DONTNEED, 0, self._row_bytes // mmap.PAGESIZE * mmap.PAGESIZE)
        if np.count_nonzero(_sums(cases) != _SOUND):
            self._damaged(f"a case in {self._name} fails its checksum")
        return cases
