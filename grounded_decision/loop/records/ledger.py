"""The ledger's records: the join's only input, and all that is needed to rebuild its state."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from isal import isal_zlib

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import Cases, Categories, Ints, strings
from grounded_decision.loop.records import format_1
from grounded_decision.loop.records.codec import Codec, Validated, require
from grounded_decision.loop.records.counts import (
    LATEST_MS,
    MOST_PARTS,
    NO_RUNG,
    UNSEEN_SEGMENT,
    Kind,
    Time,
)
from grounded_decision.loop.records.table import CaseTable
from grounded_decision.policy.policy import ACTION

OUTCOME_ID = "outcome_id"
# Cases to a record.
_WORTH_NARROWING = 20
Span = Annotated[int, msgspec.Meta(ge=1, le=LATEST_MS)]


def cohort_of(time_ms: int | Ints, cohort_ms: int) -> int | Ints:
    """A cohort is named by the end of its stretch of time, and so is a slice."""
    return (time_ms // cohort_ms + 1) * cohort_ms


class DecidedCases(CaseTable):
    """`texts` has the proposed action, the fields that params segment or cluster by, and the model.

    A `slice` of 0 puts a case in none. `action_class` is 1 for a classifier's second action.
    `weight` is as the case gave it, if params asked for one, and `parts` is what it counts for.
    An `unaudited` case is outside an audit sample, so that its outcome is not to be expected.
    """

    COLUMNS: ClassVar[str] = (
        "decided_at:i8 cohort:i8 slice:i8 activation:i8 segment:i2 kind:u1 rung:u1 "
        f"action_class:u1 unaudited:b1 weight:f8 parts:i8 evidence:{len(EVIDENCE_FIELDS)}f8"
    )
    BLANKS: ClassVar[dict[str, Any]] = {"rung": NO_RUNG, "weight": np.nan, "parts": 1}
    RANGES: ClassVar[dict[str, tuple[int, int]]] = {
        "cohort": (1, LATEST_MS),
        "slice": (0, LATEST_MS),
        "activation": (-1, 2**31 - 1),
        "segment": (UNSEEN_SEGMENT, 2**7 - 1),
        "kind": (0, len(Kind) - 1),
        "rung": (0, NO_RUNG),
        "action_class": (0, 1),
        "parts": (0, MOST_PARTS),
    }

    def cases(self, weight_by: str | None = None) -> Cases:
        fields = {name: Categories.of(values) for name, values in self.texts.items()}
        return Cases(
            strings(list(map(bytes.decode, self.case_ids))),
            fields.pop(ACTION),
            np.ascontiguousarray(self.rows["evidence"].T),
            fields,
            {weight_by: self.rows["weight"].copy()} if weight_by else {},
        )

    def validate(self) -> None:
        super().validate()
        require(ACTION in self.texts, "it has no proposed actions")


class Decisions(DecidedCases, tag=0):
    pass


class Outcomes(CaseTable, tag=1):
    """An outcome's cohort is the one that it arrived in, and bounds its wait for a case.

    With `is_label`, `correct` is about a classifier's first action, and the reverse holds for its
    second. `texts` may have the outcomes' own ids.
    """

    COLUMNS: ClassVar[str] = "timestamp:i8 cohort:i8 correct:b1 is_label:b1"
    RANGES: ClassVar[dict[str, tuple[int, int]]] = {"cohort": (1, LATEST_MS)}


class Watermark(Validated, array_like=True, tag=2):
    """All that these input partitions held at `time_ms` is in the ledger."""

    source: str  # "evidence" or "outcomes"
    partitions: list[int]
    partition_count: Annotated[int, msgspec.Meta(ge=1, le=10**6)]
    time_ms: Time
    # The rule for settling travels here, so that a rebuild settles as the first pass did.
    outcome_window_ms: Span
    cohort_ms: Span
    needs_heartbeats: bool = False
    # The sources of heartbeats that an operator has retired, and when.
    retired: dict[str, Time] = msgspec.field(default_factory=dict)

    def validate(self) -> None:
        known = all(0 <= partition < self.partition_count for partition in self.partitions)
        require(known, "it names a partition that its topic lacks")


class Life(msgspec.Struct, array_like=True, tag=3):
    """The outcome feed was alive at `time_ms`, as a worker saw at `seen_at_ms`."""

    time_ms: Annotated[int, msgspec.Meta(le=LATEST_MS)]
    seen_at_ms: Time
    heartbeat: bool
    # Who sent the heartbeat, if it said.
    source: str = ""


Entry = Decisions | Outcomes | Watermark | Life
ENTRIES: Codec[Entry] = Codec("ledger record", Entry, format_1.entry)


def by_partition(case_ids: list[bytes], partitions: int) -> Iterator[tuple[int, Ints]]:
    """The rows that each partition gets, by CRC32."""
    homes = np.fromiter(map(isal_zlib.crc32, case_ids), np.int64, len(case_ids)) % partitions
    for partition in np.flatnonzero(np.bincount(homes)).tolist():
        yield partition, np.flatnonzero(homes == partition)


def partition_entries(entry: Decisions | Outcomes, partitions: int) -> Iterator[tuple[int, bytes]]:
    """The entry as encoded records, each with its ledger partition."""
    if len(entry) >= _WORTH_NARROWING * partitions:
        entry = entry.narrowed()
    for partition, rows in by_partition(entry.case_ids, partitions):
        for record in entry.take(rows).encode_in_parts(ENTRIES):
            yield partition, record
