"""The join's counts, summed over partitions and reduced to the columns that the monitor reads."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from grounded_decision.cases.table import Floats, Ints, Rows
from grounded_decision.loop.records.counts import IS_ACT, UNSEEN_SEGMENT, Counts, Kind, Label

# The columns of a tally. The first six divide the cases that count as evidence.
RIGHT, SILENT, WRONG, MISSING, HELD_LABELLED, HELD_MISSING = range(6)
CASES, ACTS, ERRORS, OUTCOMES = range(6, 10)
# The part of HELD_LABELLED that was reported as right.
HELD_RIGHT = 10
COLUMNS = 11


def _reduction() -> Floats:
    table = np.zeros((len(Kind), len(Label), COLUMNS))
    for kind in (Kind.ACTED, Kind.ACTED_SILENCE_IS_CORRECT):
        table[kind, Label.RIGHT, RIGHT] = table[kind, Label.WRONG, WRONG] = 1
    table[Kind.ACTED_SILENCE_IS_CORRECT, Label.MISSING, SILENT] = 1
    table[Kind.ACTED, Label.MISSING, MISSING] = 1
    table[Kind.HELD, Label.RIGHT :, HELD_LABELLED] = 1
    table[Kind.HELD, Label.RIGHT, HELD_RIGHT] = 1
    table[Kind.HELD, Label.MISSING, HELD_MISSING] = 1
    table[:, :, CASES] = table[IS_ACT, :, ACTS] = table[IS_ACT, Label.WRONG, ERRORS] = 1
    table[:, Label.RIGHT :, OUTCOMES] = 1
    return table.reshape(-1, COLUMNS)


_REDUCTION = _reduction()


def counted(tally: Ints) -> Ints:
    return labelled(tally) + unlabelled(tally)


def acted(tally: Ints) -> Ints:
    return tally[..., RIGHT] + tally[..., SILENT] + tally[..., WRONG] + tally[..., MISSING]


def labelled(tally: Ints) -> Ints:
    return tally[..., RIGHT] + tally[..., SILENT] + tally[..., WRONG] + tally[..., HELD_LABELLED]


def unlabelled(tally: Ints) -> Ints:
    return tally[..., MISSING] + tally[..., HELD_MISSING]


@dataclass(frozen=True, slots=True)
class Tallies:
    """One segment's tallies by cohort and activation, in that order."""

    cohort: Ints
    activation: Ints
    tally: Ints

    def take(self, rows: Rows) -> "Tallies":
        return Tallies(self.cohort[rows], self.activation[rows], self.tally[rows])

    def since(self, activation: int) -> tuple[Ints, Ints]:
        """The cohorts, each once, and their tallies of decisions from `activation` on."""
        wanted = self.activation >= activation
        rows = self if wanted.all() else self.take(wanted)
        repeats = rows.cohort[1:] == rows.cohort[:-1]
        if not repeats.any():
            return rows.cohort, rows.tally
        starts = np.flatnonzero(np.concatenate(([True], ~repeats)))
        return rows.cohort[starts], np.add.reduceat(rows.tally, starts)


# A row's key is a complex number, which numpy sorts by its real and then its imaginary part:
# (segment, cohort) packed exactly into the first, and the activation in the second.
_STRIDE = 2**45


class OpenTallies:
    """The newest counts of each partition for the cohorts that have not settled."""

    def __init__(self, partitions: int) -> None:
        self.total = np.zeros(COLUMNS, np.int64)
        self._keys = np.zeros(0, np.complex128)
        # Rows stay in their slot, so a new key moves only the keys.
        self._slots = np.zeros(0, np.int64)
        self._free = np.zeros(0, np.int64)
        self._sums = np.zeros((0, COLUMNS), np.int64)
        self._by_partition = [np.zeros((0, COLUMNS), np.int32) for _ in range(partitions)]

    def upsert(self, partition: int, counts: Counts) -> None:
        keys = (counts["segment"] - UNSEEN_SEGMENT) * _STRIDE + counts["cohort"]
        keys = keys + 1j * counts["activation"]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        newest = np.append(keys[1:] != keys[:-1], True)
        cases = counts["cases"][order[newest]].reshape(-1, len(_REDUCTION))
        tally = (cases @ _REDUCTION).astype(np.int64)
        slots = self._find(keys[newest])
        gain = tally - self._by_partition[partition][slots]
        self._by_partition[partition][slots] = tally
        self._sums[slots] += gain
        self.total += gain.sum(axis=0)

    def _find(self, keys: np.ndarray) -> Ints:
        places = np.searchsorted(self._keys, keys)
        new = places == np.searchsorted(self._keys, keys, side="right")
        if new.any():
            self._slots = np.insert(self._slots, places[new], self._allocate(int(new.sum())))
            self._keys = np.insert(self._keys, places[new], keys[new])
            places += np.cumsum(new) - new
        return self._slots[places]

    def _allocate(self, count: int) -> Ints:
        if count > len(self._free):
            size = len(self._sums)
            more = max(count, size // 4, 64)
            self._free = np.concatenate((self._free, np.arange(size, size + more)))
            self._sums = np.pad(self._sums, ((0, more), (0, 0)))
            for partition, rows in enumerate(self._by_partition):
                self._by_partition[partition] = np.pad(rows, ((0, more), (0, 0)))
        slots, self._free = self._free[:count], self._free[count:]
        return slots

    def of(self, segment: int) -> Tallies:
        first = (segment - UNSEEN_SEGMENT) * _STRIDE
        start, end = np.searchsorted(self._keys, (first, first + _STRIDE))
        return self._tallies(slice(start, end))

    def _tallies(self, rows: Rows) -> Tallies:
        keys = self._keys[rows]
        cohort = keys.real.astype(np.int64) & (_STRIDE - 1)
        return Tallies(cohort, keys.imag.astype(np.int64), self._sums.take(self._slots[rows], 0))

    def _cohorts(self) -> Ints:
        return self._keys.real.astype(np.int64) & (_STRIDE - 1)

    def oldest_cohort(self) -> int | None:
        return int(self._cohorts().min()) if len(self._keys) else None

    def pop_through(self, cohort: int) -> dict[int, Tallies]:
        """Remove the cohorts up to this one, and return them by segment."""
        done = self._cohorts() <= cohort
        if not done.any():
            return {}
        rows, slots = self._tallies(done), self._slots[done]
        segments = self._keys.real[done].astype(np.int64) // _STRIDE + UNSEEN_SEGMENT
        self.total -= rows.tally.sum(axis=0)
        self._sums[slots] = 0
        for table in self._by_partition:
            table[slots] = 0
        self._keys, self._slots = self._keys[~done], self._slots[~done]
        self._free = np.concatenate((self._free, slots))
        edges = [0, *(np.flatnonzero(segments[1:] != segments[:-1]) + 1).tolist(), len(segments)]
        return {
            int(segments[start]): rows.take(slice(start, end)) for start, end in pairwise(edges)
        }
