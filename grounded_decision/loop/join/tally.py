"""The counts of the cohorts that are not yet archived, in slots that cases point at."""

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Ints
from grounded_decision.loop.join.store import TALLY_PREFIX, Changes, Store
from grounded_decision.loop.records.counts import CASES_AT, COUNTS, WEIGHTS_AT, Counts, Label
from grounded_decision.loop.records.join_state import COHORT_SLOT, whole_slot
from grounded_decision.loop.slots import ACTIVATION, COHORT, Slots, as_bytes, distinct_keys, grown

_FIELDS = COHORT_SLOT.itemsize // 8
_NEEDS_FROM, _CHANGED_BY = _FIELDS - 2, _FIELDS - 1
# The activation of a slot that counts nothing and only keeps the ledger for waiting outcomes.
NO_ACTIVATION = -2


def _keys(slots: Ints) -> list[bytes]:
    return [TALLY_PREFIX + slot.to_bytes(4) for slot in slots.tolist()]


class Tally:
    def __init__(self, store: Store, capacity: int) -> None:
        stored = b"".join(map(whole_slot, store.get(_keys(np.arange(capacity)))))
        # One row of plain integers for each slot.
        self._table = np.frombuffer(stored, "<i8").reshape(capacity, _FIELDS).copy()
        self._slots = Slots(self._table[:, :CASES_AT])
        self._unsaved = set[int]()

    @property
    def capacity(self) -> int:
        return len(self._table)

    def slots(self, cohort: Ints, activation: Ints, segment: Ints, needs_from: int) -> Ints:
        """The slot of each decision, made if it is new."""
        names, inverse = distinct_keys(np.array((cohort, activation, segment), np.int64))
        slots = self._slots.find(names)
        self._table = grown(self._table, len(self._slots.keys))
        if (new := self._table[slots, COHORT] == 0).any():
            self._table[slots[new], :CASES_AT] = names[new]
            self._table[slots[new], _NEEDS_FROM] = needs_from
        self._table[slots, _NEEDS_FROM] = np.minimum(self._table[slots, _NEEDS_FROM], needs_from)
        self._unsaved.update(slots.tolist())
        return slots[inverse]

    def add(self, cases: NDArray[np.void], amount: int) -> None:
        """Counts cases, or with -1 takes them back, by their slot, kind and label."""
        slots = cases["slot"].astype(np.int64)
        cells = slots * _FIELDS + cases["kind"] * len(Label) + cases["label"]
        np.add.at(self._table.reshape(-1), cells + CASES_AT, amount)
        np.add.at(self._table.reshape(-1), cells + WEIGHTS_AT, amount * cases["parts"])
        self._unsaved.update(np.flatnonzero(np.bincount(slots)).tolist())

    def save(self, changes: Changes, next_offset: int) -> None:
        if not self._unsaved:
            return
        slots = np.fromiter(self._unsaved, np.int64)
        self._table[slots, _CHANGED_BY] = next_offset
        changes.put(_keys(slots), as_bytes(self._table[slots]))
        self._unsaved.clear()

    def changed_since(self, offset: int, after_cohort: int) -> Counts:
        rows = self._table[self._table[:, _CHANGED_BY] > offset]
        wanted = (rows[:, COHORT] > after_cohort) & (rows[:, ACTIVATION] != NO_ACTIVATION)
        return rows[wanted, :_NEEDS_FROM].reshape(-1).view(COUNTS)

    def needs_from(self, after_cohort: int, default: int) -> int:
        later = self._table[:, COHORT] > after_cohort
        return int(self._table[later, _NEEDS_FROM].min(initial=default))

    def retire(self, through_cohort: int, changes: Changes) -> None:
        done = self._slots.through(through_cohort)
        if not len(done):
            return
        self._slots.free(done)
        self._table[done] = 0
        changes.deleted += _keys(done)
