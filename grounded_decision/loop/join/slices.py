"""The counts by rung of the slices that are not yet archived."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Ints
from grounded_decision.loop.join.store import SLICE_PREFIX, Changes, Store
from grounded_decision.loop.records.counts import (
    CELL,
    CELLS,
    COUNTED_KINDS,
    HEADS_AT,
    Label,
    SliceCounts,
)
from grounded_decision.loop.records.join_state import SLICE_SLOTS, SliceSlot
from grounded_decision.loop.slots import distinct_keys

# The end of the slice, the activation and the segment.
_Key = tuple[int, int, int]


def _store_key(key: _Key) -> bytes:
    return SLICE_PREFIX + b"%d/%d/%d" % key


class SliceTally:
    def __init__(self, store: Store) -> None:
        self._slots: dict[_Key, SliceSlot] = {}
        # So that a report need not look at every slot.
        self._keys_by_end: defaultdict[int, list[_Key]] = defaultdict(list)
        self._needs_from: dict[int, int] = {}
        self._unreported: set[_Key] = set()
        self._added: list[Ints] = []
        for _, stored in store.scan(SLICE_PREFIX, SLICE_PREFIX + b"\xff"):
            slot = SLICE_SLOTS.decode(stored)
            self._keep((slot.counts.end, slot.counts.activation, slot.counts.segment), slot)

    def add(self, cases: NDArray[np.void], amount: int) -> None:
        """Weighs cases, or with -1 takes them back, by their rung, kind and label."""
        rung = cases["rung"].astype(np.int64)
        cells = (rung * COUNTED_KINDS + cases["kind"]) * len(Label) + cases["label"]
        self._add(cases, cells, amount * cases["parts"])

    def count_heads(self, cases: NDArray[np.void], amount: int) -> None:
        """Reviewers' work goes by the number of cases, whatever they weigh."""
        self._add(cases, cases["rung"].astype(np.int64) + HEADS_AT, amount)

    def add_to(self, cases: NDArray[np.void], cells: Ints | int) -> None:
        self._add(cases, cells, cases["parts"])

    def _add(self, cases: NDArray[np.void], cells: Ints | int, amount: Ints | int) -> None:
        if len(cases):
            added = np.empty((6, len(cases)), np.int64)
            added[0], added[1], added[2] = cases["slice"], cases["activation"], cases["segment"]
            added[3], added[4], added[5] = cases["first_offset"], cells, amount
            wanted = (cases["kind"] < COUNTED_KINDS) & (added[0] != 0)
            self._added.append(added if wanted.all() else added[:, wanted])

    def save(self, changes: Changes, next_offset: int) -> None:
        added, self._added = self._added, []
        if not any(part.size for part in added):
            return
        columns = np.concatenate(added, axis=1)
        (distinct, key_of), (first_offset, cells, amounts) = distinct_keys(columns[:3]), columns[3:]
        keys: list[_Key] = list(zip(*distinct.T.tolist(), strict=True))
        slots = [self._slots.get(key) or _empty_slot(key, next_offset) for key in keys]
        old = np.frombuffer(b"".join([slot.counts.cells for slot in slots]), CELL)
        sizes = [len(slot.counts.cells) // CELL.itemsize for slot in slots]
        old_places = np.repeat(np.arange(len(keys)) * CELLS, sizes) + old["cell"]
        sums = np.zeros(len(keys) * CELLS, np.int64)
        sums[old_places] = old["count"]
        np.add.at(sums, key_of * CELLS + cells, amounts)
        places = np.flatnonzero(sums != 0)
        new = np.empty(len(places), CELL)
        new["cell"], new["count"] = places % CELLS, sums[places]
        edges = (places.searchsorted(np.arange(len(keys) + 1) * CELLS) * CELL.itemsize).tolist()
        needs_from = np.array([slot.needs_from for slot in slots])
        np.minimum.at(needs_from, key_of, first_offset)
        packed = new.tobytes()
        for key, start, stop, first in zip(
            keys, edges, edges[1:], needs_from.tolist(), strict=False
        ):
            slot = SliceSlot(SliceCounts(*key, packed[start:stop]), first, next_offset)
            self._keep(key, slot)
            changes.blocks[_store_key(key)] = SLICE_SLOTS.encode(slot)

    def changed_since(self, offset: int, after_cohort: int) -> list[SliceCounts]:
        """`offset` never falls from one call to the next."""
        self._unreported = {k for k in self._unreported if self._slots[k].changed_by > offset}
        return [self._slots[key].counts for key in self._unreported if key[0] > after_cohort]

    def needs_from(self, after_cohort: int, default: int) -> int:
        later = (first for end, first in self._needs_from.items() if end > after_cohort)
        return min(later, default=default)

    def retire(self, through_cohort: int, changes: Changes) -> None:
        for end in [end for end in self._needs_from if end <= through_cohort]:
            del self._needs_from[end]
            for key in self._keys_by_end.pop(end):
                del self._slots[key]
                self._unreported.discard(key)
                changes.blocks[_store_key(key)] = None

    def _keep(self, key: _Key, slot: SliceSlot) -> None:
        end = key[0]
        if key not in self._slots:
            self._keys_by_end[end].append(key)
        self._slots[key] = slot
        self._needs_from[end] = min(slot.needs_from, self._needs_from.get(end, slot.needs_from))
        self._unreported.add(key)


def _empty_slot(key: _Key, offset: int) -> SliceSlot:
    return SliceSlot(SliceCounts(*key, b""), offset, offset)
