"""The join's counts, summed over partitions and reduced to the columns that the monitor reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grounded_decision.cases.table import Floats, Ints, Rows
from grounded_decision.loop.control.layouts import Layouts
from grounded_decision.loop.control.scale import Scale
from grounded_decision.loop.records.counts import IS_ACT, Counts, Kind, Label
from grounded_decision.loop.slots import ACTIVATION, COHORT, Slots, grown

# The columns of a tally. The first six divide the cases that count as evidence.
RIGHT, SILENT, WRONG, MISSING, HELD_LABELLED, HELD_MISSING = range(6)
CASES, ACTS, ERRORS, OUTCOMES = range(6, 10)
# The part of HELD_LABELLED that was reported as right.
HELD_RIGHT = 10
COLUMNS = 11
# While it is open, a row also has the outcomes of those counted acts whose silence says nothing.
_HEARD = COLUMNS


def _reduction() -> Floats:
    table = np.zeros((len(Kind), len(Label), _HEARD + 1))
    for kind in (Kind.ACTED, Kind.ACTED_SILENCE_IS_CORRECT):
        table[kind, Label.RIGHT, RIGHT] = table[kind, Label.WRONG, WRONG] = 1
    table[Kind.ACTED_SILENCE_IS_CORRECT, Label.MISSING, SILENT] = 1
    table[Kind.ACTED, Label.MISSING, MISSING] = 1
    table[Kind.ACTED, Label.RIGHT :, _HEARD] = 1
    table[Kind.HELD, Label.RIGHT :, HELD_LABELLED] = 1
    table[Kind.HELD, Label.RIGHT, HELD_RIGHT] = 1
    table[Kind.HELD, Label.MISSING, HELD_MISSING] = 1
    table[:, :, CASES] = table[IS_ACT, :, ACTS] = table[IS_ACT, Label.WRONG, ERRORS] = 1
    table[:, Label.RIGHT :, OUTCOMES] = 1
    return table.reshape(-1, _HEARD + 1)


_REDUCTION = _reduction()


def total(rows: Ints) -> Ints:
    # `sum` is several times slower across short rows.
    sums: Ints = np.einsum("ij->j", rows)
    return sums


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
    # The same for the cases' weights.
    weights: Ints
    # The outcomes of acts whose silence says nothing.
    heard: Ints

    def weighed(self, scale: Scale, per_trial: int) -> "Tallies":
        """With its weights for a tally, so that a case at the cap of its time is `per_trial`."""
        weights = self.weights
        if scale.caps != (per_trial,):
            shares = (per_trial / scale.caps_at(self.activation))[:, None]
            weights = np.rint(weights * shares).astype(np.int64)
        return Tallies(self.cohort, self.activation, weights, self.weights, self.heard)

    def take(self, rows: Rows) -> "Tallies":
        columns = self.cohort, self.activation, self.tally, self.weights, self.heard
        return Tallies(*(column[rows] for column in columns))

    def decided_since(self, activation: int) -> "Tallies":
        wanted = self.activation >= activation
        return self if wanted.all() else self.take(wanted)

    def since(self, activation: int) -> tuple[Ints, Ints]:
        """The cohorts, each once, and their tallies of decisions from `activation` on."""
        return self.decided_since(activation).by_cohort()

    def by_cohort(self) -> tuple[Ints, Ints]:
        repeats = self.cohort[1:] == self.cohort[:-1]
        if not repeats.any():
            return self.cohort, self.tally
        starts = np.flatnonzero(np.concatenate(([True], ~repeats)))
        return self.cohort[starts], np.add.reduceat(self.tally, starts)


def _put_rows(table: Ints, slots: Ints, rows: Ints) -> None:
    # Several times as fast as `table[slots] = rows`.
    whole_row = f"V{table.strides[0]}"
    table.view(whole_row).put(slots, rows.view(whole_row))


class _Sums:
    """By slot, each partition's newest row, and the sum of those."""

    def __init__(self, partitions: int, dtype: type) -> None:
        self.sums = np.zeros((0, _HEARD + 1), np.int64)
        self._by_partition: list[Any] = [self.sums.astype(dtype)] * partitions

    def replace(self, partition: int, slots: Ints, by_kind_and_label: Ints, capacity: int) -> Ints:
        """Returns what the sums have gained."""
        # Floats are quicker, and exact far beyond any cohort's weight.
        rows = by_kind_and_label.reshape(len(slots), -1).astype(np.float64) @ _REDUCTION
        self.sums = grown(self.sums, capacity)
        own = self._by_partition[partition] = grown(self._by_partition[partition], capacity)
        newest = rows.astype(own.dtype)
        gain: Ints = (newest - own.take(slots, 0)).astype(np.int64)
        _put_rows(own, slots, newest)
        _put_rows(self.sums, slots, self.sums.take(slots, 0) + gain)
        return gain

    def clear(self, slots: Ints) -> None:
        for table in (self.sums, *self._by_partition):
            table[slots[slots < len(table)]] = 0


class OpenTallies:
    """The newest counts of each partition for the cohorts that have not settled."""

    def __init__(self, partitions: int) -> None:
        self.total = np.zeros(COLUMNS, np.int64)
        self._slots = Slots(np.zeros((0, 3), np.int64))
        self._cases = _Sums(partitions, np.int32)
        # By how much weights exceed the number of cases. It takes no room while none do.
        self._excess = _Sums(partitions, np.int64)
        self._layouts: Layouts | None = None
        # The slots by segment, cohort and activation, and their segments. None if out of date.
        self._in_order: tuple[Ints, Ints] | None = None

    def upsert(self, partition: int, counts: Counts) -> None:
        keys = np.column_stack([counts[name] for name in ("cohort", "activation", "segment")])
        used = len(self._slots)
        slots = self._slots.find(keys)
        if not np.diff(np.sort(slots)).all():
            slots, newest = np.unique(slots[::-1], return_index=True)
            counts = counts.take(len(counts) - 1 - newest)
        if len(self._slots) > used:
            self._in_order = None
        capacity = len(self._slots.keys)
        gain = self._cases.replace(partition, slots, counts["cases"], capacity)
        self.total += total(gain)[:COLUMNS]
        if len(self._excess.sums) or (counts["weights"] != counts["cases"]).any():
            self._excess.replace(partition, slots, counts["weights"] - counts["cases"], capacity)

    def follow(self, layouts: Layouts) -> None:
        self._layouts, self._in_order = layouts, None

    def renumber(self, activation: Ints, segment: Ints) -> Ints:
        return self._layouts.renumber(activation, segment) if self._layouts else segment

    def of(self, segment: int) -> Tallies:
        if self._in_order is None:
            cohort, activation, numbered = self._slots.keys.T
            slots = np.flatnonzero(cohort)
            segments = self.renumber(activation[slots], numbered[slots])
            order = np.lexsort((activation[slots], cohort[slots], segments.astype(np.int16)))
            self._in_order = slots[order], segments[order]
        slots, segments = self._in_order
        return self._tallies(slots[slice(*segments.searchsorted((segment, segment + 1)))])

    def _tallies(self, slots: Ints) -> Tallies:
        cohort, activation, _ = self._slots.keys.take(slots, 0).T.copy()
        weights = cases = self._cases.sums.take(slots, 0)
        if len(self._excess.sums):
            weights = cases + self._excess.sums.take(slots, 0)
        tally, heard = cases[:, :COLUMNS], cases[:, _HEARD]
        return Tallies(cohort, activation, tally, weights[:, :COLUMNS], heard)

    def oldest_cohort(self) -> int | None:
        cohorts = self._slots.keys[:, COHORT]
        return int(cohorts[cohorts != 0].min()) if cohorts.any() else None

    def pop_through(self, cohort: int) -> dict[int, Tallies]:
        """Remove the cohorts up to this one, and return them by segment."""
        slots = self._slots.through(cohort)
        if not len(slots):
            return {}
        slots = slots[np.lexsort(self._slots.keys[slots].T[[ACTIVATION, COHORT]])]
        _, activation, numbered = self._slots.keys[slots].T
        segments, self._in_order = self.renumber(activation, numbered), None
        done = {n: self._tallies(slots[segments == n]) for n in np.unique(segments).tolist()}
        self.total -= self._cases.sums[slots, :COLUMNS].sum(axis=0)
        self._cases.clear(slots)
        self._excess.clear(slots)
        self._slots.free(slots)
        return done
