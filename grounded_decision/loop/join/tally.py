"""The counts of the cohorts that are not yet archived, in slots that cases point at."""

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Bools, Ints
from grounded_decision.loop.join.store import TALLY_PREFIX, Changes, Store
from grounded_decision.loop.records.counts import COUNTS, Counts, Label

# `needs_from` is the first ledger offset on which the slot's counts depend.
# `changed_by` is the offset that the join had reached when they last changed.
_SLOT = np.dtype([("counts", COUNTS), ("needs_from", "<i8"), ("changed_by", "<i8")])
_FIELDS = _SLOT.itemsize // 8
_COHORT, _ACTIVATION, _FIRST_COUNT, _NEEDS_FROM, _CHANGED_BY = 0, 1, 3, _FIELDS - 2, _FIELDS - 1
# The activation of a slot that counts nothing and only keeps the ledger for waiting outcomes.
NO_ACTIVATION = -2


def _keys(slots: Ints) -> list[bytes]:
    return [TALLY_PREFIX + slot.to_bytes(4) for slot in slots.tolist()]


def as_bytes(rows: NDArray[np.generic]) -> list[bytes]:
    """Each row of an array as its bytes."""
    width = rows.nbytes // len(rows) if len(rows) else 1
    values: list[bytes] = np.frombuffer(rows.tobytes(), f"V{width}").tolist()
    return values


class Tally:
    def __init__(self, store: Store, capacity: int) -> None:
        free = bytes(_SLOT.itemsize)
        stored = b"".join([row or free for row in store.get(_keys(np.arange(capacity)))])
        # One row of plain integers for each slot; a free one has cohort 0.
        self._table = np.frombuffer(stored, "<i8").reshape(capacity, _FIELDS).copy()
        used = self._table[:, _COHORT] != 0
        self._slots = dict(zip(self._names(used), np.flatnonzero(used).tolist(), strict=True))
        self._free = np.flatnonzero(~used).tolist()
        self._unsaved = np.zeros(capacity, bool)

    @property
    def capacity(self) -> int:
        return len(self._table)

    def slots(self, cohort: Ints, activation: Ints, segment: Ints, needs_from: int) -> Ints:
        """The slot of each decision, made if it is new."""
        # Decisions come in long stretches of one cohort and activation.
        changed = (cohort[1:] != cohort[:-1]) | (activation[1:] != activation[:-1])
        stretch = np.concatenate([[0], np.cumsum(changed)])
        _, first, inverse = np.unique(stretch << 16 | (segment + 1), True, True)
        names = np.stack([cohort[first], activation[first], segment[first]], axis=1)
        slots = np.array([self._slot(name) for name in as_bytes(names)])
        new = self._table[slots, _COHORT] == 0
        self._table[slots[new], :_FIRST_COUNT] = names[new]
        self._table[slots[new], _NEEDS_FROM] = needs_from
        self._table[slots, _NEEDS_FROM] = np.minimum(self._table[slots, _NEEDS_FROM], needs_from)
        self._unsaved[slots] = True
        return slots[inverse]

    def add(self, cases: NDArray[np.void], amount: int) -> None:
        """Counts cases, or with -1 takes them back, by their slot, kind and label."""
        slots = cases["slot"].astype(np.int64)
        cells = slots * _FIELDS + _FIRST_COUNT + cases["kind"] * len(Label) + cases["label"]
        np.add.at(self._table.reshape(-1), cells, amount)
        self._unsaved[slots] = True

    def save(self, changes: Changes, next_offset: int) -> None:
        slots = np.flatnonzero(self._unsaved)
        self._table[slots, _CHANGED_BY] = next_offset
        changes.put(_keys(slots), as_bytes(self._table[slots]))
        self._unsaved[slots] = False

    def changed_since(self, offset: int, after_cohort: int) -> Counts:
        rows = self._table[self._table[:, _CHANGED_BY] > offset]
        wanted = (rows[:, _COHORT] > after_cohort) & (rows[:, _ACTIVATION] != NO_ACTIVATION)
        return rows[wanted, :_NEEDS_FROM].reshape(-1).view(COUNTS)

    def needs_from(self, after_cohort: int, default: int) -> int:
        later = self._table[:, _COHORT] > after_cohort
        return int(self._table[later, _NEEDS_FROM].min(initial=default))

    def retire(self, through_cohort: int, changes: Changes) -> None:
        cohorts = self._table[:, _COHORT]
        done = np.flatnonzero((cohorts != 0) & (cohorts <= through_cohort))
        self._free += [self._slots.pop(name) for name in self._names(done)]
        self._table[done] = 0
        self._unsaved[done] = False
        changes.deleted += _keys(done)

    def _names(self, rows: Ints | Bools) -> list[bytes]:
        return as_bytes(self._table[rows, :_FIRST_COUNT])

    def _slot(self, name: bytes) -> int:
        slot = self._slots.get(name)
        if slot is None:
            if not self._free:
                self._grow()
            slot = self._slots[name] = self._free.pop()
        return slot

    def _grow(self) -> None:
        more = max(self.capacity, 16)
        self._free = list(range(self.capacity, self.capacity + more))[::-1]
        self._table = np.pad(self._table, ((0, more), (0, 0)))
        self._unsaved = np.pad(self._unsaved, (0, more))
