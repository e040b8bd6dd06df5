"""What the join tells the monitor: the records of the compacted counts topic."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Ints
from grounded_decision.loop.records.codec import Codec, Validated, require
from grounded_decision.loop.records.table import layout

# The segment of a case whose value the params have never seen. Others count from 0.
UNSEEN_SEGMENT = -1
# Through the year 2500. A bound keeps a damaged record out of 64-bit arithmetic and of dates.
LATEST_MS = 2**44
Time = Annotated[int, msgspec.Meta(ge=0, le=LATEST_MS)]
# Sources of heartbeats past this number share one name, and so vouch for each other.
MAX_SOURCES, OTHER_SOURCES = 32, "(others)"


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


# Cases by kind and label for one cohort, activation and segment, as absolute numbers; and their
# weights, in the whole parts of control/scale.py.
# `cohort` is the end of the cohort's stretch of time, in ms. `activation` is the offset of the last
# control record that the decider had applied, attempts aside.
COUNTS = np.dtype(
    [
        ("cohort", "<i8"),
        ("activation", "<i8"),
        ("segment", "<i8"),
        ("cases", "<i8", (len(Kind), len(Label))),
        ("weights", "<i8", (len(Kind), len(Label))),
    ]
)
Counts = NDArray[np.void]
_NUMBERS_IN_A_ROW = COUNTS.itemsize // 8
# Several times as fast as numpy's reading of tuples.
_PACK_ROW = struct.Struct(f"<{_NUMBERS_IN_A_ROW}q").pack
# Where, among the numbers of a row, its cases and its weights begin.
CASES_AT, WEIGHTS_AT = 3, 3 + len(Kind) * len(Label)
# The most that one case may weigh.
MOST_PARTS = 2**40

# A rung is a band of scores. A case that no cut-off would act on has none.
NO_RUNG = 64
COUNTED_KINDS = Kind.HELD_UNCOUNTED.value
DELAY_BINS = 128
# The cells of a slice: cases by rung, counted kind and label; then by rung alone; then errors on
# acts by `delay_bins`, which are never taken back; then the errors on acts that came in this slice,
# too late to count. Those by rung alone are numbers of cases, and all others are weights.
HEADS_AT = (NO_RUNG + 1) * COUNTED_KINDS * len(Label)
DELAYS_AT = HEADS_AT + NO_RUNG + 1
LATE_ERRORS_AT = DELAYS_AT + DELAY_BINS
CELLS = LATE_ERRORS_AT + 1
CELL = layout("cell:u2 count:i8")


def delay_bins(delay_ms: Ints, outcome_window_ms: int) -> Ints:
    """Short delays get the finest bins."""
    bins: Ints = (DELAY_BINS * np.sqrt(delay_ms.clip(0) / outcome_window_ms)).astype(np.int64)
    return bins.clip(max=DELAY_BINS - 1)


class SliceCounts(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Absolute counts for a slice: a run of cohorts, so that counts by rung stay few."""

    end: Time
    activation: int
    segment: int
    # A CELL for each that is not zero.
    cells: bytes

    def dense(self) -> Ints:
        counts, cells = np.zeros(CELLS, np.int64), np.frombuffer(self.cells, CELL)
        counts[cells["cell"]] = cells["count"]
        return counts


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
    unmatched_errors: int = 0
    # The time through which each source of heartbeats has vouched.
    sources: dict[str, int] = field(default_factory=dict)


Partition = Annotated[int, msgspec.Meta(ge=0)]
_Number = Annotated[int, msgspec.Meta(ge=UNSEEN_SEGMENT, le=2**60)]


class CountsRow(Validated, array_like=True, tag=0, gc=False):
    partition: Partition
    # One row of COUNTS: its cohort, activation and segment, then its cases, then their weights.
    # Those are left out where each case weighs 1.
    numbers: tuple[_Number, ...]

    @property
    def cohort(self) -> int:
        return self.numbers[0]

    @property
    def key(self) -> bytes:
        return b"%d/%d/%d/%d" % (self.partition, *self.numbers[:3])

    def validate(self) -> None:
        sizes = WEIGHTS_AT, _NUMBERS_IN_A_ROW
        require(len(self.numbers) in sizes, "it has too few or too many counts")
        require(max(self.numbers[:WEIGHTS_AT]) <= LATEST_MS, "a number is out of range")
        require(self.numbers[2] < 2**15, "its segment is out of range")


class SliceRow(Validated, array_like=True, tag=3, gc=False):
    partition: Partition
    counts: SliceCounts

    @property
    def cohort(self) -> int:
        """Its last."""
        return self.counts.end

    @property
    def key(self) -> bytes:
        counts = self.counts
        return b"slice/%d/%d/%d/%d" % (
            self.partition,
            counts.end,
            counts.activation,
            counts.segment,
        )

    def validate(self) -> None:
        cells = np.frombuffer(self.counts.cells, CELL)["cell"]
        require(cells.max(initial=0) < CELLS, "a cell is out of range")


class PartitionProgress(msgspec.Struct, array_like=True, tag=1):
    partition: Partition
    progress: Progress

    @property
    def key(self) -> bytes:
        return b"progress/%d" % self.partition


class Snapshot(msgspec.Struct, array_like=True, tag=2):
    """Stands for the settled cohorts, whose records the monitor deletes as it writes this."""

    state: bytes

    @property
    def key(self) -> bytes:
        return b"snapshot"


CountsRecord = CountsRow | SliceRow | PartitionProgress | Snapshot
COUNTS_RECORDS: Codec[CountsRecord] = Codec("counts record", CountsRecord)


def to_rows(partition: int, counts: Counts) -> list[CountsRow]:
    table = counts.view("<i8").reshape(-1, _NUMBERS_IN_A_ROW)
    if (counts["cases"] == counts["weights"]).all():
        table = table[:, :WEIGHTS_AT]
    return [CountsRow(partition, tuple(numbers)) for numbers in table.tolist()]


def from_rows(rows: Iterable[CountsRow]) -> Counts:
    whole = (
        _PACK_ROW(*each) if len(each) > WEIGHTS_AT else _PACK_ROW(*each, *each[CASES_AT:])
        for each in (row.numbers for row in rows)
    )
    return np.frombuffer(bytearray().join(whole), COUNTS)
