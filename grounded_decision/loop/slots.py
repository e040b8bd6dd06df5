"""Gives each (cohort, activation, segment) a row number that stays its own until it is freed."""

from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Ints

COHORT, ACTIVATION, SEGMENT = range(3)
# For fewer keys than this, the dictionary alone is quicker.
_MANY = 200
_ODD_FACTORS = np.array([0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9])


def as_bytes(rows: NDArray[np.generic]) -> list[bytes]:
    """Each row of an array as its bytes."""
    width = rows.nbytes // len(rows) if len(rows) else 1
    values: list[bytes] = np.frombuffer(rows.tobytes(), f"V{width}").tolist()
    return values


def grown(table: Ints, capacity: int) -> Ints:
    """The table, with rows of zeros up to `capacity`."""
    return table if len(table) == capacity else np.pad(table, ((0, capacity - len(table)), (0, 0)))


def distinct_keys(columns: Ints) -> tuple[Ints, Ints]:
    """From the three columns of many keys: the distinct keys as rows, and the row of each."""
    if not np.count_nonzero(columns != columns[:, :1]):
        return columns[:, :1].T, np.zeros(columns.shape[1], np.int64)
    order = np.lexsort(columns)
    ordered = columns.take(order, axis=1)
    first = np.ones(len(order), bool)
    first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    row_of = np.empty(len(order), np.int64)
    row_of[order] = first.cumsum() - 1
    return ordered[:, first].T, row_of


def _hashes(keys: Ints, bits: int) -> Ints:
    hashes: Ints = ((keys @ _ODD_FACTORS) >> (64 - bits)) & ((1 << bits) - 1)
    return hashes


class Slots:
    def __init__(self, keys: Ints) -> None:
        # A row for each slot. A free one has cohort 0.
        self.keys = keys.copy()
        used = np.flatnonzero(keys[:, COHORT])
        self._by_key = dict(zip(as_bytes(keys[used]), used.tolist(), strict=True))
        self._free = np.flatnonzero(keys[:, COHORT] == 0).tolist()
        # By a key's hash, the slot that it last led to: a guess, which `keys` confirms or not.
        self._guesses = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return len(self._by_key)

    def find(self, keys: Ints) -> Ints:
        """The slot of each row of `keys`, made if it is new."""
        if len(keys) < _MANY or not len(self.keys):
            return self._look_up(keys)
        bits = (4 * len(self.keys)).bit_length()
        if len(self._guesses) != 1 << bits:
            self._guesses = np.zeros(1 << bits, np.int32)
            self._guesses[_hashes(self.keys, bits)] = np.arange(len(self.keys))
        hashes = _hashes(keys, bits)
        slots = self._guesses.take(hashes).astype(np.int64)
        differs = self.keys.take(slots, 0) != keys
        wrong = np.flatnonzero(differs[:, COHORT] | differs[:, ACTIVATION] | differs[:, SEGMENT])
        self._guesses[hashes[wrong]] = slots[wrong] = self._look_up(keys[wrong])
        return slots

    def _look_up(self, keys: Ints) -> Ints:
        names = as_bytes(keys)
        slots = np.fromiter(map(self._by_key.get, names, repeat(-1)), np.int64, len(names))
        if len(absent := np.flatnonzero(slots < 0)):
            wanted = [names[row] for row in absent.tolist()]
            new = dict.fromkeys(wanted)
            if len(new) > len(self._free):
                size = len(self.keys)
                self.keys = grown(self.keys, size + max(len(new), size // 4, 16))
                self._free += range(size, len(self.keys))
            self._by_key.update(zip(new, self._free[-len(new) :], strict=True))
            del self._free[-len(new) :]
            slots[absent] = list(map(self._by_key.__getitem__, wanted))
            self.keys[slots[absent]] = keys[absent]
        return slots

    def through(self, cohort: int) -> Ints:
        return np.flatnonzero((self.keys[:, COHORT] != 0) & (self.keys[:, COHORT] <= cohort))

    def free(self, slots: Ints) -> None:
        self._free += map(self._by_key.pop, as_bytes(self.keys[slots]))
        self.keys[slots] = 0
