"""Settled cases in the form that samples are drawn from, which serves any number of attempts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import UNKNOWN, Categories, History, Ints
from grounded_decision.loop.records.counts import Kind, Label
from grounded_decision.loop.records.settled import Settled
from grounded_decision.loop.records.table import layout

_COPIED = "cohort:i8 activation:i8 segment:i2 kind:u1 unaudited:b1"
_ROW = layout(f"{_COPIED} labelled:b1 id_hash:u4")


@dataclass(frozen=True)
class Pool:
    # What a case is chosen by.
    rows: NDArray[np.void]
    # With every outcome filled in.
    history: History

    @classmethod
    def of(cls, cases: Settled, weight_by: str | None) -> Self:
        stored, rows = cases.rows, np.empty(len(cases), _ROW)
        for name in layout(_COPIED).names or ():
            rows[name] = stored[name]
        silent = rows["kind"] == Kind.ACTED_SILENCE_IS_CORRECT
        rows["labelled"] = (stored["label"] != Label.MISSING) | silent
        rows["id_hash"] = np.fromiter(map(crc32, cases.case_ids), np.uint32, len(cases))
        history = cases.history(weight_by)
        reported = history.action_was_correct
        # A case with no outcome counts as wrong, so nothing unobserved is ever certified.
        assumed = np.where(reported == UNKNOWN, silent, reported).astype(np.int8)
        return cls(rows, replace(history, action_was_correct=assumed))

    @classmethod
    def concatenate(cls, pools: Sequence[Self]) -> Self:
        if len(pools) == 1:
            return pools[0]
        rows = np.frombuffer(b"".join(pool.rows.tobytes() for pool in pools), _ROW)
        return cls(rows, History.concatenate([pool.history for pool in pools]))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> Self:
        history = self.history.take(rows)
        cases = history.cases
        fields = {name: _as_met(column) for name, column in cases.fields.items()}
        cases = replace(cases, actions=_as_met(cases.actions), fields=fields)
        return type(self)(self.rows.take(rows), replace(history, cases=cases))


def _as_met(column: Categories) -> Categories:
    """Only the names in use, in the order of their first rows, whatever was read besides."""
    count = len(column.codes)
    first = np.full(len(column.names), count)
    np.minimum.at(first, column.codes, np.arange(count))
    used = np.argsort(first)[: np.count_nonzero(first < count)]
    codes = np.zeros(len(first), np.int32)
    codes[used] = np.arange(len(used))
    return Categories(tuple(map(column.names.__getitem__, used.tolist())), codes[column.codes])
