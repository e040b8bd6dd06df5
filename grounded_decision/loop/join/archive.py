"""A case's life on disk after it is counted: pending, archived once settled, then forgotten."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from grounded_decision.loop.join.store import EXPIRING_PREFIX, PENDING_PREFIX, Changes, Store
from grounded_decision.loop.records.counts import IS_ACT, Label
from grounded_decision.loop.records.join_state import (
    EXPIRING,
    PENDING,
    UNDECIDED,
    Expiring,
    Waiting,
    unpack_cases,
)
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

    def __init__(self, store: Store, serial: int) -> None:
        self._store = store
        self.serial = serial
        # Scans start past deleted blocks, which RocksDB would have to step over one by one.
        self._start = {PENDING_PREFIX: PENDING_PREFIX, EXPIRING_PREFIX: EXPIRING_PREFIX}

    def add_decisions(self, decisions: Decisions, changes: Changes) -> None:
        for start in range(0, count := len(decisions.case_ids), _CASES_PER_BLOCK):
            rows = np.arange(start, min(start + _CASES_PER_BLOCK, count))
            block = decisions if len(rows) == count else decisions.take(rows)
            key = self._key(PENDING_PREFIX, int(block.rows["cohort"].min()))
            changes.blocks[key] = PENDING.encode(block)

    def add_waiting(self, waiting: Waiting, cohort: int, changes: Changes) -> None:
        if waiting.case_ids:
            changes.blocks[self._key(PENDING_PREFIX, cohort)] = PENDING.encode(waiting)

    def step(self, published_through: int, settled_through: int, cases: int) -> Archived:
        """Takes the oldest settled cases. Cohorts already published are passed over."""
        step, blocks, size = Archived(max(published_through, settled_through)), [], 0
        waiting: dict[bytes, bool] = {}
        for key, value in self._store.scan(*self._range(PENDING_PREFIX, settled_through)):
            if size >= min(cases, CASES_PER_STEP):
                step.through = max(published_through, _cohort_in(key) - 1)
                break
            block = PENDING.decode(value)
            size += len(block.case_ids)
            step.changes.blocks[key] = None
            self._start[PENDING_PREFIX] = key
            if isinstance(block, Decisions):
                blocks.append(block)
            else:
                counts = block.count_if_unmatched and _cohort_in(key) > published_through
                waiting.update(dict.fromkeys(block.case_ids, counts))
        if waiting:
            self._drop_unmatched(waiting, settled_through, step)
        if blocks:
            self._settle(Decisions.concatenate(blocks), published_through, settled_through, step)
        return step

    def forget(self, through: int, changes: Changes) -> bool:
        """Deletes the oldest archived cases, and says whether there were any."""
        case_ids: list[bytes] = []
        for key, value in self._store.scan(*self._range(EXPIRING_PREFIX, through)):
            block = EXPIRING.decode(value)
            case_ids += block.case_ids
            changes.deleted += block.acts
            changes.blocks[key] = None
            self._start[EXPIRING_PREFIX] = key
            if len(case_ids) + len(changes.deleted) >= CASES_PER_STEP:
                break
        if case_ids:
            case_ids.sort()
            cases = unpack_cases(self._store.get(case_ids))
            # A hold that was decided again has moved to a newer cohort, and stays. An act of
            # format 1, which has no slice, is the only kind that no block lists in `acts`.
            own_block = np.append(IS_ACT, False)[cases["kind"]] & (cases["slice"] != 0)
            changes.deleted += compress(case_ids, (cases["cohort"] <= through) & ~own_block)
        changes.deleted.sort()
        return bool(changes.blocks)

    def _drop_unmatched(self, waiting: dict[bytes, bool], through: int, step: Archived) -> None:
        case_ids = list(waiting)
        cases = unpack_cases(self._store.get(case_ids))
        unmatched = (cases["kind"] == UNDECIDED) & (cases["cohort"] <= through)
        gone = [case_ids[row] for row in np.flatnonzero(unmatched).tolist()]
        step.changes.deleted += gone
        counts = unmatched & np.fromiter(waiting.values(), bool, len(waiting))
        step.unmatched = int(counts.sum())
        step.unmatched_errors = int((counts & (cases["label"] == Label.WRONG)).sum())

    def _settle(self, decisions: Decisions, published: int, through: int, step: Archived) -> None:
        still_open = decisions.rows["cohort"] > through
        if still_open.any():
            self.add_decisions(decisions.take(np.flatnonzero(still_open)), step.changes)
            decisions = decisions.take(np.flatnonzero(~still_open))
        rows, cases = decisions.rows, unpack_cases(self._store.get(decisions.case_ids))
        key = self._key(EXPIRING_PREFIX, int(rows["cohort"].max()))
        acts = IS_ACT[rows["kind"]] & (rows["slice"] != 0)
        others, acted = (list(compress(decisions.case_ids, m.tolist())) for m in (~acts, acts))
        step.changes.blocks[key] = EXPIRING.encode(Expiring(others, acted))
        current = (cases["cohort"] == rows["cohort"]) & (cases["kind"] == rows["kind"])
        wanted = current & (rows["cohort"] > published)
        if wanted.any():
            settled = Settled.like(
                decisions, labelled_at=cases["labelled_at"], label=cases["label"]
            )
            step.settled = settled if wanted.all() else settled.take(np.flatnonzero(wanted))

    def _key(self, prefix: bytes, cohort: int) -> bytes:
        self.serial += 1
        key = prefix + cohort.to_bytes(8) + self.serial.to_bytes(8)
        self._start[prefix] = min(self._start[prefix], key)
        return key

    def _range(self, prefix: bytes, through: int) -> tuple[bytes, bytes]:
        return self._start[prefix], prefix + max(through + 1, 0).to_bytes(8)


def _cohort_in(key: bytes) -> int:
    return int.from_bytes(key[1:9])
