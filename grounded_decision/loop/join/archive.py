"""A case's life on disk after it is counted: pending, archived once settled, then forgotten."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from grounded_decision.cases.table import NO_TIME, UNKNOWN, History, Ints
from grounded_decision.loop.join.pairing import UNDECIDED, read_cases
from grounded_decision.loop.join.store import EXPIRING_PREFIX, PENDING_PREFIX, Changes, Store
from grounded_decision.loop.records.codec import Codec
from grounded_decision.loop.records.counts import IS_ACT, Label, SettledCases
from grounded_decision.loop.records.ledger import Decisions

# Bounds the memory and the pause of one step, however much settles at once.
CASES_PER_STEP = 50_000
_RESULT = np.dtype([("labelled_at", "<i8"), ("label", "u1")])


class Waiting(msgspec.Struct, array_like=True, tag=4):
    """Outcomes that came before their cases."""

    case_ids: list[bytes]
    # After a rebuild, most of these belong to cases that were archived before it.
    count_if_unmatched: bool


class Expiring(msgspec.Struct, array_like=True, tag=5):
    """Archived cases, remembered for one more window so that late outcomes can be told."""

    case_ids: list[bytes]


class Settled(msgspec.Struct, array_like=True):
    """A record of the settled topic."""

    decisions: Decisions
    # A _RESULT for each.
    packed: bytes

    def take(self, rows: Ints) -> "Settled":
        results = np.frombuffer(self.packed, _RESULT)
        return Settled(self.decisions.take(rows), results.take(rows).tobytes())

    @classmethod
    def concatenate(cls, parts: "list[Settled]") -> "Settled":
        decisions = Decisions.concatenate([part.decisions for part in parts])
        return cls(decisions, b"".join([part.packed for part in parts]))

    def cases(self) -> SettledCases:
        rows, results = self.decisions.rows, np.frombuffer(self.packed, _RESULT)
        missing = results["label"] == Label.MISSING
        history = History(
            self.decisions.cases(),
            np.where(missing, UNKNOWN, results["label"] == Label.RIGHT).astype(np.int8),
            IS_ACT[rows["kind"]].astype(np.int8),
            rows["decided_at"].copy(),
            np.where(missing, NO_TIME, results["labelled_at"]),
        )
        columns = (rows[name].copy() for name in ("cohort", "activation", "segment", "kind"))
        return SettledCases(history, *columns)


SETTLED: Codec[Settled] = Codec("settled record", Settled)
_PENDING: Codec[Decisions | Waiting] = Codec("block of the join's state", Decisions | Waiting)
_EXPIRING: Codec[Expiring] = Codec("block of the join's state", Expiring)


@dataclass(slots=True)
class Archived:
    """One step's work. `changes` may be written only once `settled` is safely published."""

    through: int
    settled: Settled | None = None
    unmatched: int = 0
    changes: Changes = field(default_factory=Changes)


class Archive:
    """Blocks of cases under keys that sort by cohort, then by a serial number."""

    def __init__(self, store: Store, serial: int) -> None:
        self._store = store
        self.serial = serial
        # Scans start past deleted blocks, which RocksDB would have to step over one by one.
        self._start = {PENDING_PREFIX: PENDING_PREFIX, EXPIRING_PREFIX: EXPIRING_PREFIX}

    def add_decisions(self, decisions: Decisions, changes: Changes) -> None:
        if decisions.case_ids:
            key = self._key(PENDING_PREFIX, int(decisions.rows["cohort"].min()))
            changes.blocks[key] = _PENDING.encode(decisions)

    def add_waiting(self, waiting: Waiting, cohort: int, changes: Changes) -> None:
        if waiting.case_ids:
            changes.blocks[self._key(PENDING_PREFIX, cohort)] = _PENDING.encode(waiting)

    def step(self, published_through: int, settled_through: int) -> Archived:
        """Takes the oldest settled cases. Cohorts already published are passed over."""
        step, blocks, size = Archived(settled_through), [], 0
        waiting: dict[bytes, bool] = {}
        for key, value in self._store.scan(*self._range(PENDING_PREFIX, settled_through)):
            if size >= CASES_PER_STEP:
                step.through = max(published_through, _cohort_in(key) - 1)
                break
            block = _PENDING.decode(value)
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
            case_ids += _EXPIRING.decode(value).case_ids
            changes.blocks[key] = None
            self._start[EXPIRING_PREFIX] = key
            if len(case_ids) >= CASES_PER_STEP:
                break
        if case_ids:
            # A hold that was later acted on has moved to a newer cohort, and stays.
            case_ids.sort()
            old = read_cases(self._store, case_ids)["cohort"] <= through
            changes.deleted += [case_ids[row] for row in np.flatnonzero(old).tolist()]
        return bool(case_ids)

    def _drop_unmatched(self, waiting: dict[bytes, bool], through: int, step: Archived) -> None:
        case_ids = list(waiting)
        cases = read_cases(self._store, case_ids)
        unmatched = (cases["kind"] == UNDECIDED) & (cases["cohort"] <= through)
        gone = [case_ids[row] for row in np.flatnonzero(unmatched).tolist()]
        step.changes.deleted += gone
        step.unmatched = sum(map(waiting.__getitem__, gone))

    def _settle(self, decisions: Decisions, published: int, through: int, step: Archived) -> None:
        still_open = decisions.rows["cohort"] > through
        if still_open.any():
            self.add_decisions(decisions.take(np.flatnonzero(still_open)), step.changes)
            decisions = decisions.take(np.flatnonzero(~still_open))
        rows, cases = decisions.rows, read_cases(self._store, decisions.case_ids)
        key = self._key(EXPIRING_PREFIX, int(rows["cohort"].max()))
        step.changes.blocks[key] = _EXPIRING.encode(Expiring(decisions.case_ids))
        results = np.empty(len(cases), _RESULT)
        results["labelled_at"], results["label"] = cases["labelled_at"], cases["label"]
        current = (cases["cohort"] == rows["cohort"]) & (cases["kind"] == rows["kind"])
        wanted = current & (rows["cohort"] > published)
        if wanted.any():
            settled = Settled(decisions, results.tobytes())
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
