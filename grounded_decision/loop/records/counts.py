"""What the join tells the monitor and the re-learning job."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import History, Ints, Rows

# The segment of a case whose value the params have never seen. Others count from 0.
UNSEEN_SEGMENT = -1


class Kind(IntEnum):
    """How a decision enters the statistics. The decider sets it."""

    HELD = 0
    ACTED = 1
    ACTED_SILENCE_IS_CORRECT = 2
    # Outside the audit sample, or invalid evidence: in the totals, but never a trial or learned.
    HELD_UNCOUNTED = 3
    ACTED_UNCOUNTED = 4


IS_ACT = np.array([kind.name.startswith("ACTED") for kind in Kind])


class Label(IntEnum):
    MISSING = 0
    RIGHT = 1
    WRONG = 2


# Cases by kind and label for one cohort, activation and segment, as absolute numbers.
# `cohort` is the end of the cohort's slice of time, in ms. `activation` is the offset of the last
# control record that the decider had applied, attempts aside.
COUNTS = np.dtype(
    [
        ("cohort", "<i8"),
        ("activation", "<i8"),
        ("segment", "<i8"),
        ("cases", "<i8", (len(Kind), len(Label))),
    ]
)
Counts = NDArray[np.void]


@dataclass(frozen=True, slots=True)
class Progress:
    """How far one ledger partition has come. Times are in ms, and 0 before the first."""

    # Cohorts that end at or before this are settled: their counts have been reported for good.
    settled_through: int = 0
    # Every decision and outcome from before this has been joined.
    watermark: int = 0
    # The outcome feed's last sign of life, and whether it sends heartbeats.
    feed_alive_at: int = 0
    heartbeats: bool = False
    # Outcomes since the start that came after their cohort settled, or never found a case.
    late_outcomes: int = 0
    unmatched_outcomes: int = 0


@dataclass(frozen=True, slots=True)
class SettledCases:
    """Cases of settled cohorts. `history` has each outcome as it was reported, or UNKNOWN."""

    history: History
    cohort: Ints
    activation: Ints
    segment: NDArray[np.int16]
    kind: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.history)

    def take(self, rows: Rows) -> "SettledCases":
        return SettledCases(
            self.history.take(rows),
            self.cohort[rows],
            self.activation[rows],
            self.segment[rows],
            self.kind[rows],
        )

    @classmethod
    def concatenate(cls, parts: "list[SettledCases]") -> "SettledCases":
        return cls(
            History.concatenate([part.history for part in parts]),
            np.concatenate([part.cohort for part in parts]),
            np.concatenate([part.activation for part in parts]),
            np.concatenate([part.segment for part in parts]),
            np.concatenate([part.kind for part in parts]),
        )
