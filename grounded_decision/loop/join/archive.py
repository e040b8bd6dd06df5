"""Decisions wait in the store, with their evidence, until they settle and are published."""

from dataclasses import dataclass, field

import numpy as np

from grounded_decision.loop.join.index import CaseIndex
from grounded_decision.loop.join.labels import reports_keys
from grounded_decision.loop.join.runs import CaseRows, distinct, names_of
from grounded_decision.loop.join.store import PENDING_PREFIX, Changes, Store
from grounded_decision.loop.records.counts import Label
from grounded_decision.loop.records.join_state import PENDING, UNDECIDED, Waiting
from grounded_decision.loop.records.ledger import Decisions
from grounded_decision.loop.records.settled import Settled

# Bounds the memory and the pause of one step, however much settles at once.
CASES_PER_STEP = 50_000
# A step takes whole blocks, so this is the least that it can be cut to.
_CASES_PER_BLOCK = 1000


@dataclass(slots=True)
class Archived:
    """One step's work. `changes` may be written only once `settled` is safely published."""

    through: int
    settled: Settled | None = None
    unmatched: int = 0
    unmatched_errors: int = 0
    changes: Changes = field(default_factory=Changes)


class Archive:
    """Blocks of cases under keys that sort by cohort, then by a serial number."""

    def __init__(self, store: Store, index: CaseIndex, serial: int) -> None:
        self._store, self._index = store, index
        self.serial = serial
        # Scans start past deleted blocks, which RocksDB would have to step over one by one.
        self._start = PENDING_PREFIX

    def add_decisions(self, decisions: Decisions, changes: Changes) -> None:
        for start in range(0, count := len(decisions.case_ids), _CASES_PER_BLOCK):
            rows = slice(start, start + _CASES_PER_BLOCK)
            block = decisions if count <= _CASES_PER_BLOCK else decisions.take(rows)
            key = self._key(int(block.rows["cohort"].min()))
            changes.blocks[key] = PENDING.encode(block)

    def add_waiting(self, waiting: Waiting, cohort: int, changes: Changes) -> None:
        if waiting.case_ids:
            changes.blocks[self._key(cohort)] = PENDING.encode(waiting)

    def step(self, published_through: int, settled_through: int, cases: int) -> Archived:
        """Takes the oldest settled cases. Cohorts already published are passed over."""
        step, blocks, size = Archived(max(published_through, settled_through)), [], 0
        waiting: dict[bytes, bool] = {}
        stop = PENDING_PREFIX + (settled_through + 1).to_bytes(8)
        for key, value in self._store.scan(self._start, stop):
            if size >= min(cases, CASES_PER_STEP):
                step.through = max(published_through, _cohort_in(key) - 1)
                break
            block = PENDING.decode(value)
            size += len(block.case_ids)
            step.changes.blocks[key] = None
            self._start = key
            if isinstance(block, Decisions):
                blocks.append(block)
            else:
                counts = block.count_if_unmatched and _cohort_in(key) > published_through
                waiting.update(dict.fromkeys(block.case_ids, counts))
        if waiting:
            self._count_unmatched(waiting, settled_through, step)
        if blocks:
            self._settle(Decisions.concatenate(blocks), published_through, settled_through, step)
        return step

    def _find(self, case_ids: list[bytes]) -> CaseRows:
        names, places = distinct(names_of(case_ids))
        return self._index.find(names).take(places)

    def _count_unmatched(self, waiting: dict[bytes, bool], through: int, step: Archived) -> None:
        cases = self._find(list(waiting))
        unmatched = (cases["kind"] == UNDECIDED) & (cases["cohort"] <= through)
        step.changes.deleted += reports_keys(cases.compress(unmatched & (cases["reports"] != 0)))
        counts = unmatched & np.fromiter(waiting.values(), bool, len(waiting))
        step.unmatched = int(counts.sum())
        step.unmatched_errors = int((counts & (cases["label"] == Label.WRONG)).sum())

    def _settle(self, decisions: Decisions, published: int, through: int, step: Archived) -> None:
        still_open = decisions.rows["cohort"] > through
        if still_open.any():
            self.add_decisions(decisions.take(np.flatnonzero(still_open)), step.changes)
            decisions = decisions.take(np.flatnonzero(~still_open))
        rows, cases = decisions.rows, self._find(decisions.case_ids)
        current = (cases["cohort"] == rows["cohort"]) & (cases["kind"] == rows["kind"])
        step.changes.deleted += reports_keys(cases.compress(current & (cases["reports"] != 0)))
        wanted = current & (rows["cohort"] > published)
        if wanted.any():
            settled = Settled.like(
                decisions, labelled_at=cases["labelled_at"], label=cases["label"]
            )
            step.settled = settled if wanted.all() else settled.take(np.flatnonzero(wanted))

    def _key(self, cohort: int) -> bytes:
        self.serial += 1
        key = PENDING_PREFIX + cohort.to_bytes(8) + self.serial.to_bytes(8)
        self._start = min(self._start, key)
        return key


def _cohort_in(key: bytes) -> int:
    return int.from_bytes(key[1:9])
