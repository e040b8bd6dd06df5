"""Applies a stretch of decisions and outcomes to the cases that they are about."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Bools, Ints
from grounded_decision.loop.join.index import CaseIndex
from grounded_decision.loop.join.labels import labels_of, reports_keys, revise
from grounded_decision.loop.join.runs import WHOLE_ROW, distinct, names_of
from grounded_decision.loop.join.slices import SliceTally
from grounded_decision.loop.join.store import Changes, Store
from grounded_decision.loop.join.tally import NO_ACTIVATION, Tally
from grounded_decision.loop.records.counts import (
    DELAYS_AT,
    IS_ACT,
    LATE_ERRORS_AT,
    Kind,
    Label,
    delay_bins,
)
from grounded_decision.loop.records.join_state import UNDECIDED, SettlingClock
from grounded_decision.loop.records.ledger import Decisions, Outcomes, cohort_of
from grounded_decision.loop.records.settings import slice_ms
from grounded_decision.loop.records.table import pick

_IS_ACT = np.append(IS_ACT, False)
# A case counts once, under the first of its decisions of the highest rank: an act, else a hold that
# counts, such as that of a mended dead letter, else any.
_RANK = np.where(_IS_ACT, 3, 2)
_RANK[Kind.HELD_UNCOUNTED], _RANK[UNDECIDED] = 1, 0
# numpy is slow to compare with the members themselves.
_MISSING, _WRONG = Label.MISSING.value, Label.WRONG.value


def _how_many(flags: Bools) -> int:
    return int(np.count_nonzero(flags))


def _chosen(cases: NDArray[np.void], wanted: Bools) -> NDArray[np.void]:
    # numpy applies a mask to rows of many columns one column at a time.
    return cases.compress(wanted)


class Pairing:
    """One stretch of the ledger in which nothing settles, so the order within it is immaterial."""

    def __init__(
        self,
        store: Store,
        index: CaseIndex,
        clock: SettlingClock,
        tallies: tuple[Tally, SliceTally],
        decisions: Decisions,
        outcomes: Outcomes,
    ) -> None:
        self._clock, self._decisions, self._outcomes = clock, decisions, outcomes
        self._tally, self._slices = tallies
        self._store, self._index = store, index
        names, places = distinct(names_of(decisions.case_ids + outcomes.case_ids))
        self._repeats = len(names) < len(places)
        self._decided, self._labelled = places[: len(decisions)], places[len(decisions) :]
        self._cases = index.find(names)
        self._changed = np.zeros(len(self._cases), bool)
        self._reports: dict[int, bytes] = {}
        # Outcomes by what they turned out to be. One that waits for its case is not yet among them.
        self.results: Counter[str] = Counter()

    def apply(self, offset: int) -> tuple[Decisions, list[bytes], int]:
        """Returns the decisions that count, and the outcomes that now wait with their cohort."""
        cases = self._cases
        settled = cases["cohort"] <= self._clock.settled_through
        unknown = settled & (cases["kind"] == UNDECIDED)
        cases["label"][unknown], cases["reports"][unknown] = _MISSING, 0
        cases["first_offset"][unknown] = offset
        counted = self._apply_decisions() if len(self._decided) else self._decisions
        if not len(self._labelled):
            return counted, [], 0
        return counted, *self._apply_outcomes(offset)

    def save(self, changes: Changes) -> None:
        self._index.add(_chosen(self._cases, self._changed), changes)
        if reports := self._reports:
            changes.put(reports_keys(self._cases.take(list(reports))), list(reports.values()))

    def _apply_decisions(self) -> Decisions:
        cases, places, rows = self._cases, self._decided, self._decisions.rows
        cohorts = np.maximum(rows["cohort"], self._clock.oldest_open_cohort)
        # A rebuild must meet the earlier copy or the early outcome again.
        needs_from = int(cases["first_offset"][places].min())
        slots = self._tally.slots(cohorts, rows["activation"], rows["segment"], needs_from)

        ranks = _RANK[rows["kind"]]
        chosen = self._first_of_highest(places, ranks)
        chosen = chosen[ranks[chosen] > _RANK[cases["kind"][places[chosen]]]]
        places, rows, cohorts = places[chosen], rows.take(chosen), cohorts[chosen]
        after = cases.take(places)
        was_decided = after["kind"] != UNDECIDED
        superseded = _chosen(after, was_decided & (after["cohort"] > self._clock.settled_through))
        self._count(superseded, -1)
        self._slices.count_heads(superseded, -1)
        for name in ("kind", "activation", "segment", "rung", "action_class", "parts"):
            after[name] = rows[name]
        after["cohort"], after["slot"] = cohorts, slots[chosen]
        after["slice"] = np.maximum(rows["slice"], cohorts) * (rows["slice"] != 0)
        if (labelled := after["label"] != _MISSING).any():
            after["label"] = labels_of(after) * labelled
            self._count_firsts(after["label"][labelled & ~was_decided])
            errors = _IS_ACT[after["kind"]] & (after["label"] == _WRONG)
            self._slices.add_to(_chosen(after, errors), DELAYS_AT)
        self._count(after, 1)
        self._slices.count_heads(after, 1)
        self._put(places, after)

        counted = self._decisions
        if len(chosen) < len(counted):
            counted = counted.take(chosen)
        if (cohorts != rows["cohort"]).any():
            counted = Decisions.like(counted, cohort=cohorts)
        return counted

    def _apply_outcomes(self, offset: int) -> tuple[list[bytes], int]:
        cases, clock, rows = self._cases, self._clock, self._outcomes.rows
        revised, reports = revise(cases, self._store, self._labelled, self._outcomes)
        arrived = np.zeros(len(cases), np.int64)
        arrived[self._labelled] = rows["cohort"]
        named, decided = arrived != 0, cases["kind"] != UNDECIDED
        first = named & (cases["label"] == _MISSING)
        news = named & (revised["label"] != cases["label"])
        closed = decided & (cases["cohort"] <= clock.settled_through)
        counts = news & decided & ~closed
        errors = news & _IS_ACT[cases["kind"]] & (revised["label"] == _WRONG)

        self._count(_chosen(cases, counts), -1)
        self._count(_chosen(revised, counts), 1)
        if clock.outcome_window_ms and (on_time := errors & ~closed).any():
            bins = delay_bins((arrived - cases["cohort"])[on_time], clock.outcome_window_ms)
            self._slices.add_to(_chosen(revised, on_time), DELAYS_AT + bins)
        if (late := errors & closed & ~cases["late_error"]).any():
            self._count_late_errors(np.flatnonzero(late), arrived[late], offset)
        self._count_firsts(revised["label"][first & counts])
        self.results["revised"] += _how_many(news & ~first & ~closed)
        self.results["late"] += _how_many(news & closed)
        self.results["repeated"] += len(rows) - _how_many(news)
        places = np.flatnonzero(named & ~closed)
        self._put(places, revised.take(places))
        self._reports = {place: tail for place, tail in reports.items() if not closed[place]}

        waiting = np.flatnonzero(first & ~decided)
        if not len(waiting):
            return [], 0
        cohort = max(int(rows["cohort"].max()), clock.oldest_open_cohort)
        cases["cohort"][waiting] = cohort
        self._tally.slots(np.array([cohort]), np.array([NO_ACTIVATION]), np.array([0]), offset)
        row_of = np.empty(len(cases), np.int64)
        row_of[self._labelled] = np.arange(len(rows))
        return pick(self._outcomes.case_ids, row_of[waiting].tolist()), cohort

    def _count_late_errors(self, places: Ints, arrived: Ints, offset: int) -> None:
        """Once each, in the slice in which they came."""
        clock, late = self._clock, self._cases.take(places)
        arrived = np.maximum(arrived, clock.oldest_open_cohort)
        ends = cohort_of(arrived - 1, slice_ms(clock.outcome_window_ms, clock.cohort_ms))
        late["slice"], late["first_offset"] = ends * (late["slice"] != 0), offset
        self._slices.add_to(late, LATE_ERRORS_AT)
        self._cases["late_error"][places] = self._changed[places] = True

    def _count(self, cases: NDArray[np.void], amount: int) -> None:
        if len(cases):
            self._tally.add(cases, amount)
            self._slices.add(cases, amount)

    def _count_firsts(self, labels: NDArray[np.uint8]) -> None:
        wrong = _how_many(labels == _WRONG)
        self.results["wrong"] += wrong
        self.results["correct"] += len(labels) - wrong

    def _put(self, places: Ints, cases: NDArray[np.void]) -> None:
        self._cases.view(WHOLE_ROW)[places] = cases.view(WHOLE_ROW)
        self._changed[places] = True

    def _first_of_highest(self, places: Ints, ranks: Ints) -> Ints:
        """For each case, the first of its entries of the highest rank."""
        if not self._repeats:
            return np.arange(len(places))
        order = np.lexsort((-ranks, places))
        ordered = places[order]
        return np.sort(order[np.append(True, ordered[1:] != ordered[:-1])])
