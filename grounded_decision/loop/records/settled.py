"""The records of the settled topic, which re-learning and `export` read."""

from typing import ClassVar

import numpy as np

from grounded_decision.cases.table import NO_TIME, UNKNOWN, History
from grounded_decision.loop.records import format_1
from grounded_decision.loop.records.codec import Codec
from grounded_decision.loop.records.counts import IS_ACT, Label
from grounded_decision.loop.records.ledger import DecidedCases


class Settled(DecidedCases):
    """Cases of settled cohorts, each with its outcome as it was reported."""

    COLUMNS: ClassVar[str] = DecidedCases.COLUMNS + " labelled_at:i8 label:u1"
    RANGES: ClassVar[dict[str, tuple[int, int]]] = DecidedCases.RANGES | {
        "label": (0, len(Label) - 1)
    }

    def history(self, weight_by: str | None = None) -> History:
        rows = self.rows
        missing = rows["label"] == Label.MISSING
        return History(
            self.cases(weight_by),
            np.where(missing, UNKNOWN, rows["label"] == Label.RIGHT).astype(np.int8),
            IS_ACT[rows["kind"]].astype(np.int8),
            rows["decided_at"].copy(),
            np.where(missing, NO_TIME, rows["labelled_at"]),
        )


SETTLED: Codec[Settled] = Codec("settled record", Settled, format_1.settled)
