"""The join's counts, summed over partitions and reduced to the columns that the monitor reads."""

from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Ints, Rows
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
# While it is open, a row has a tally of cases, a tally of their weights, and then the outcomes of
# those counted acts whose silence says nothing.
_WEIGHTS, _HEARD = slice(COLUMNS, 2 * COLUMNS), 2 * COLUMNS


def _reduction() -> Ints:
    table = np.zeros((len(Kind), len(Label), COLUMNS), np.int64)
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


def _reduced(counts: Counts) -> Ints:
    both = np.stack((counts["cases"], counts["weights"]), axis=1).reshape(-1, len(_REDUCTION))
    heard = counts["cases"][:, Kind.ACTED, Label.RIGHT :].sum(axis=1)
    return np.column_stack(((both @ _REDUCTION).reshape(len(counts), -1), heard))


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
    # By row: a tally, the same in weights, and the outcomes of acts whose silence says nothing.
    columns: Ints

    @property
    def tally(self) -> Ints:
        return self.columns[:, :COLUMNS]

    @property
    def weights(self) -> Ints:
        return self.columns[:, _WEIGHTS]

    @property
    def heard(self) -> Ints:
        return self.columns[:, _HEARD]

    def weighed(self, scale: Scale, per_trial: int) -> "Tallies":
        """With its weights for a tally, so that a case at the cap of its time is `per_trial`."""
        weights = self.weights
        if scale.caps != (per_trial,):
            weights = np.rint(weights * (per_trial / scale.caps_at(self.activation))[:, None])
        return Tallies(self.cohort, self.activation, weights.astype(np.int64, copy=False))

    def take(self, rows: Rows) -> "Tallies":
        return Tallies(self.cohort[rows], self.activation[rows], self.columns[rows])

    def since(self, activation: int) -> tuple[Ints, Ints]:
        """The cohorts, each once, and their tallies of decisions from `activation` on."""
        wanted = self.activation >= activation
        return (self if wanted.all() else self.take(wanted)).by_cohort()

    def by_cohort(self) -> tuple[Ints, Ints]:
        repeats = self.cohort[1:] == self.cohort[:-1]
        if not repeats.any():
            return self.cohort, self.tally
        starts = np.flatnonzero(np.concatenate(([True], ~repeats)))
        return self.cohort[starts], np.add.reduceat(self.tally, starts)


class OpenTallies:
    """The newest counts of each partition for the cohorts that have not settled."""

    def __init__(self, partitions: int) -> None:
        self.total = np.zeros(COLUMNS, np.int64)
        self._slots = Slots(np.zeros((0, 3), np.int64))
        self._sums = np.zeros((0, _HEARD + 1), np.int64)
        self._layouts: Layouts | None = None
        # The slots by segment, cohort and activation, and their segments. None if out of date.
        self._in_order: tuple[Ints, Ints] | None = None
        self._by_partition: list[Ints] = [self._sums] * partitions

    def upsert(self, partition: int, counts: Counts) -> None:
        keys = np.column_stack([counts[name] for name in ("cohort", "activation", "segment")])
        used = len(self._slots)
        slots, newest = np.unique(self._slots.find(keys)[::-1], return_index=True)
        if len(self._slots) > used:
            self._in_order = None
        tally = _reduced(counts[::-1][newest])
        self._sums = grown(self._sums, len(self._slots.keys))
        self._by_partition = [grown(table, len(self._sums)) for table in self._by_partition]
        gain = tally - self._by_partition[partition][slots]
        self._by_partition[partition][slots] = tally
        self._sums[slots] += gain
        self.total += gain[:, :COLUMNS].sum(axis=0)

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
        return Tallies(cohort, activation, self._sums.take(slots, 0))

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
        self.total -= self._sums[slots, :COLUMNS].sum(axis=0)
        for table in (self._sums, *self._by_partition):
            table[slots] = 0
        self._slots.free(slots)
        return done
