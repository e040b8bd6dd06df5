"""Runs: arrays of cases that are sorted by the hash of their ids, and never change."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from grounded_decision.cases.table import Ints
from grounded_decision.loop.records.join_state import CASE

CaseRows = NDArray[np.void]
# Two words for each id. Among 10^10 ids, the chance that any two share both is under 10^-18.
Names = NDArray[np.uint64]
Keys = NDArray[np.uint32]
# numpy moves rows of many columns one column at a time, unless it takes them for plain bytes.
WHOLE_ROW = np.dtype(f"V{CASE.itemsize}")
# This bounds the memory of a merge, however long its runs are.
_ROWS_MERGED_AT_ONCE = 2**15
# A run's filter has 16 bits for each row, so it lets through one in 16 of the keys that it lacks.
FILTER_BYTES = 2
# Fewer keys are searched for sooner than they are filtered.
_FILTERED_FROM = 256
# The keys of a run this long are not in the processor's cache, so it gets a directory.
_DIRECTORY_FROM, _ROWS_PER_SPAN = 2**17, 64


def names_of(case_ids: list[bytes]) -> Names:
    return np.frombuffer(b"".join(map(xxh3_128_digest, case_ids)), "<u8").reshape(-1, 2)


def keys_of(names: Names) -> Keys:
    """What runs are sorted and searched by. A few cases share theirs."""
    return (names[:, 0] >> 32).astype(np.uint32)


def distinct(names: Names) -> tuple[Names, Ints]:
    """Each name once, in the order of their keys, and the place among those of each one given."""
    order = names[:, 0].argsort()
    first, second = names.take(order, axis=0).T
    same_first, same_second = first[1:] == first[:-1], second[1:] == second[:-1]
    if np.count_nonzero(same_first > same_second):
        order = np.lexsort((names[:, 1], names[:, 0]))
        same_second = np.diff(names[order, 1]) == 0
    is_new = np.ones(len(order), bool)
    is_new[1:] = ~(same_first & same_second)
    places = np.empty(len(order), np.int64)
    places[order] = is_new.cumsum() - 1
    return names.take(order[is_new], axis=0), places


def same_names(one: Names, other: Names) -> NDArray[np.bool_]:
    same: NDArray[np.bool_] = (one[:, 0] == other[:, 0]) & (one[:, 1] == other[:, 1])
    return same


def _span_of(keys: Keys, spans: int) -> Ints:
    """Which of this many equal spans of all keys each is in."""
    return keys.astype(np.int64) * spans >> 32


def _edges(run: "Run", spans: int) -> Ints:
    """The run's first row in each such span, and its end."""
    lowest = -(np.arange(spans) * -(2**32) // spans)
    return np.append(run.keys.searchsorted(lowest.astype(np.uint32)), len(run))


def _filter_places(keys: Keys, size: int) -> tuple[Ints, NDArray[np.uint8]]:
    """For each key, a byte of a filter of this size, and a bit of that byte."""
    return _span_of(keys, size), np.left_shift(1, keys.astype(np.uint8) & 7)


def filter_of(keys: Keys) -> NDArray[np.uint8]:
    bits = np.zeros(len(keys) * FILTER_BYTES, np.uint8)
    for start in range(0, len(keys), _ROWS_MERGED_AT_ONCE):
        part = keys[start : start + _ROWS_MERGED_AT_ONCE]
        np.bitwise_or.at(bits, *_filter_places(part, len(bits)))
    return bits


class Run:
    """Of two rows for one case, the later is the newer."""

    def __init__(self, cases: CaseRows, keys: Keys | None = None) -> None:
        self._cases = cases
        self.keys = keys_of(cases["name"]) if keys is None else keys

    @classmethod
    def of(cls, parts: Iterator[CaseRows]) -> "Run":
        return cls(joined([np.zeros(0, CASE), *parts]))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def filter(self) -> NDArray[np.uint8]:
        """It rules out most keys in one read of memory each, where a search takes twenty."""
        return filter_of(self.keys)

    def read(self, places: Ints | slice) -> CaseRows:
        return self._cases[places] if isinstance(places, slice) else self._cases.take(places)

    def find(self, names: Names, keys: Keys) -> Iterator[tuple[Ints, CaseRows]]:
        """The places in `names` of those that this run has, with their rows, in a part or a few."""
        places, at = self._last_rows_with(keys)
        while len(places):
            cases = self.read(at)
            same = same_names(cases["name"], names.take(places, axis=0))
            if same.all():
                yield places, cases
                return
            yield places[same], cases.compress(same)
            more = ~same & (at > 0) & (self.keys[at - 1] == keys[places])
            places, at = places[more], at[more] - 1

    def _last_rows_with(self, keys: Keys) -> tuple[Ints, Ints]:
        """The places in `keys` of those that this run has, and the last row that has each."""
        passed = None
        if len(keys) >= _FILTERED_FROM:
            byte, bit = _filter_places(keys, len(self.filter))
            passed = (self.filter.take(byte) & bit != 0).nonzero()[0]
            keys = keys.take(passed)
        # Before the first row comes the last, whose key is then a higher one.
        at = self._rows_through(keys) - 1
        found = (self.keys.take(at) == keys).nonzero()[0]
        return found if passed is None else passed[found], at[found]

    def _rows_through(self, keys: Keys) -> Ints:
        """`searchsorted` waits for memory key by key. Bisecting for all at once overlaps that."""
        if len(keys) < _FILTERED_FROM or len(self) < _DIRECTORY_FROM:
            return self.keys.searchsorted(keys, "right")
        starts, longest = self._directory
        rows = starts.take(_span_of(keys, len(starts)))
        for bit in reversed(range(longest.bit_length())):
            rows += (self.keys.take(rows + (2**bit - 1), mode="clip") <= keys) * 2**bit
        return np.minimum(rows, len(self))

    @cached_property
    def _directory(self) -> tuple[Ints, int]:
        """The first row in each of many equal spans of keys, and the most rows that one has."""
        edges = _edges(self, len(self) // _ROWS_PER_SPAN + 1)
        return edges[:-1], int(np.diff(edges).max())


def merged(runs: Sequence[Run], after_cohort: int) -> Iterator[CaseRows]:
    """The cases of these runs, oldest run first, as one run in parts, less early cohorts."""
    parts = sum(map(len, runs)) // _ROWS_MERGED_AT_ONCE + 1
    edges = [_edges(run, parts).tolist() for run in runs]
    for part in range(parts):
        spans = [(run, slice(*own[part : part + 2])) for run, own in zip(runs, edges, strict=True)]
        cases = joined([run.read(span) for run, span in spans])
        order = np.concatenate([run.keys[span] for run, span in spans]).argsort(kind="stable")
        names = cases["name"].take(order, axis=0)
        kept = cases["cohort"].take(order) > after_cohort
        # An old row that another case's parts from its newer one stays, and is never found.
        kept[:-1] &= ~same_names(names[:-1], names[1:])
        yield cases.take(order[kept])


def joined(parts: list[CaseRows]) -> CaseRows:
    return np.concatenate([part.view(WHOLE_ROW) for part in parts]).view(CASE)
