"""Applies a stretch of decisions and outcomes to the cases that they are about."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Ints
from grounded_decision.loop.join.clock import SettlingClock
from grounded_decision.loop.join.store import Changes, Store
from grounded_decision.loop.join.tally import NO_ACTIVATION, Tally
from grounded_decision.loop.records.counts import IS_ACT, Kind, Label
from grounded_decision.loop.records.ledger import Decisions, Outcomes, pick
from grounded_decision.loop.slots import as_bytes

# What is stored under a case's id. `first_offset` is at or before its first ledger entry.
CASE = np.dtype(
    [
        ("cohort", "<i8"),
        ("first_offset", "<i8"),
        ("labelled_at", "<i8"),
        ("slot", "<i4"),
        ("kind", "u1"),
        ("label", "u1"),
    ]
)
# The kind of a case that has no decision yet; it may have an outcome that waits for one.
UNDECIDED = len(Kind)
_IS_ACT = np.append(IS_ACT, False)
_UNKNOWN_CASE = np.array((0, 0, 0, 0, UNDECIDED, Label.MISSING), CASE).tobytes()


def read_cases(store: Store, case_ids: list[bytes]) -> NDArray[np.void]:
    stored = store.get(case_ids)
    return np.frombuffer(bytearray().join([case or _UNKNOWN_CASE for case in stored]), CASE)


class Pairing:
    """One stretch of the ledger in which nothing settles, so the order within it is immaterial."""

    def __init__(
        self, store: Store, clock: SettlingClock, decisions: Decisions, outcomes: Outcomes
    ) -> None:
        self._clock, self._decisions, self._outcomes = clock, decisions, outcomes
        named = decisions.case_ids + outcomes.case_ids
        # RocksDB reads and writes keys in order much faster than it takes to sort them.
        self._case_ids = sorted(dict.fromkeys(named))
        self._repeats = len(self._case_ids) < len(named)
        index = dict(zip(self._case_ids, range(len(named)), strict=False))
        places = np.fromiter(map(index.__getitem__, named), np.int64, len(named))
        self._decided, self._labelled = np.split(places, [len(decisions.case_ids)])
        self._cases = read_cases(store, self._case_ids)
        self._changed = np.zeros(len(self._cases), bool)

    def apply(
        self, tally: Tally, offset: int, results: Counter[str]
    ) -> tuple[Decisions, list[bytes], int]:
        """Returns the decisions that count, and the outcomes that now wait with their cohort."""
        cases = self._cases
        settled = cases["cohort"] <= self._clock.settled_through
        unknown = settled & (cases["kind"] == UNDECIDED)
        cases["label"][unknown] = Label.MISSING
        cases["first_offset"][unknown] = offset
        counted = self._apply_decisions(tally) if len(self._decided) else self._decisions
        if not len(self._labelled):
            return counted, [], 0
        return counted, *self._apply_outcomes(tally, offset, results)

    def save(self, changes: Changes) -> None:
        changed = np.flatnonzero(self._changed)
        if len(changed) == len(self._cases):
            changes.put(self._case_ids, as_bytes(self._cases))
        else:
            changes.put(pick(self._case_ids, changed.tolist()), as_bytes(self._cases.take(changed)))

    def _apply_decisions(self, tally: Tally) -> Decisions:
        cases, places, rows = self._cases, self._decided, self._decisions.rows
        cohorts = np.maximum(rows["cohort"], self._clock.oldest_open_cohort)
        # A rebuild must meet the earlier copy or the early outcome again.
        needs_from = int(cases["first_offset"][places].min())
        slots = tally.slots(cohorts, rows["activation"], rows["segment"], needs_from)

        # A case counts once: under its first act if it has one, else under its first hold.
        acts = IS_ACT[rows["kind"]]
        chosen = self._last_per_case(places, -np.arange(len(places)), acts)
        known = cases["kind"][places[chosen]]
        chosen = chosen[(known == UNDECIDED) | (acts[chosen] & ~_IS_ACT[known])]
        places = places[chosen]
        before = cases.take(places)
        is_open = before["cohort"] > self._clock.settled_through
        tally.add(before[is_open & (before["kind"] != UNDECIDED)], -1)
        cases["cohort"][places] = cohorts[chosen]
        cases["slot"][places] = slots[chosen]
        cases["kind"][places] = rows["kind"][chosen]
        tally.add(cases.take(places), 1)
        self._changed[places] = True

        if len(chosen) == len(rows) and (cohorts == rows["cohort"]).all():
            return self._decisions
        counted = self._decisions.take(chosen)
        moved = counted.rows.copy()
        moved["cohort"] = cohorts[chosen]
        counted.packed = moved.tobytes()
        return counted

    def _apply_outcomes(
        self, tally: Tally, offset: int, results: Counter[str]
    ) -> tuple[list[bytes], int]:
        cases, rows = self._cases, self._outcomes.rows
        labels = np.where(rows["correct"], Label.RIGHT, Label.WRONG)
        # The greatest timestamp wins, and on a tie "wrong" does.
        chosen = self._last_per_case(self._labelled, labels, rows["timestamp"])
        places, labels, times = self._labelled[chosen], labels[chosen], rows["timestamp"][chosen]
        before = cases.take(places)
        decided = before["kind"] != UNDECIDED
        first = before["label"] == Label.MISSING
        newer = (times > before["labelled_at"]) | (
            (times == before["labelled_at"]) & (labels > before["label"])
        )
        news = first | (newer & (labels != before["label"]))
        closed = decided & (before["cohort"] <= self._clock.settled_through)
        wins = (first | newer) & ~closed

        cases["label"][places[wins]] = labels[wins]
        cases["labelled_at"][places[wins]] = times[wins]
        self._changed[places[wins]] = True
        tally.add(before[wins & decided], -1)
        tally.add(cases.take(places[wins & decided]), 1)

        results["correct"] += int((wins & first & (labels == Label.RIGHT)).sum())
        results["wrong"] += int((wins & first & (labels == Label.WRONG)).sum())
        results["revised"] += int((wins & news & ~first).sum())
        results["late"] += int((closed & news).sum())
        results["repeated"] += len(rows) - int(news.sum())

        waiting = places[first & ~decided]
        if not len(waiting):
            return [], 0
        cohort = max(int(rows["cohort"].max()), self._clock.oldest_open_cohort)
        cases["cohort"][waiting] = cohort
        tally.slots(np.array([cohort]), np.array([NO_ACTIVATION]), np.array([0]), offset)
        return pick(self._case_ids, waiting.tolist()), cohort

    def _last_per_case(self, places: Ints, *sort_keys: NDArray[np.generic]) -> Ints:
        """For each case, its entry that sorts last. The last key is the most significant."""
        if not self._repeats:
            return np.arange(len(places))
        order = np.lexsort((*sort_keys, places))
        ordered = places[order]
        return np.sort(order[np.append(ordered[1:] != ordered[:-1], True)])
