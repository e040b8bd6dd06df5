"""What the join keeps in its store, and with its committed offsets."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.loop.records import format_1
from grounded_decision.loop.records.codec import Codec
from grounded_decision.loop.records.counts import (
    CASES_AT,
    COUNTS,
    NO_RUNG,
    WEIGHTS_AT,
    Kind,
    Label,
    SliceCounts,
)
from grounded_decision.loop.records.ledger import Decisions, Life
from grounded_decision.loop.records.table import layout

# What is kept of each case, in ten words of 8 bytes.
# - `name` is a 128-bit hash of its id.
# - `first_offset` is at or before the case's first ledger entry.
# - `wrong_if` has a bit for each action class, set if the outcomes make that action wrong.
# - `outcome_hash` is of the one outcome id that the case has had. With several, `reports` counts
#   the REPORTs that the store has for it.
# - `late_error` is set once an error that came too late has been counted.
# - `check` is for a file to tell damage by.
CASE = layout(
    "name:2u8 cohort:i8 first_offset:i8 labelled_at:i8 slice:i8 parts:i8 slot:i4 activation:i4 "
    "outcome_hash:u4 segment:i1 rung:u1 kind:u1 label:u1 reports:u1 wrong_if:u1 late_error:b1 "
    "action_class:u1 check:u4"
)
# The newest outcome under one outcome id.
REPORT = layout("outcome_hash:i8 labelled_at:i8 wrong_if:u1")
WRONG_EITHER_WAY = 0b11
# The kind of a case that has no decision yet; it may have an outcome that waits for one.
UNDECIDED = len(Kind)
# Format 1 kept one of these under each case's id.
FORMAT_1_CASE = layout("cohort:i8 first_offset:i8 labelled_at:i8 slot:i4 kind:u1 label:u1")

# The counts of one cohort, activation and segment. `needs_from` is the first ledger offset on
# which they depend, and `changed_by` the offset that the join had reached when they last changed.
COHORT_SLOT = np.dtype([("counts", COUNTS), ("needs_from", "<i8"), ("changed_by", "<i8")])


def whole_slot(stored: bytes | None) -> bytes:
    """A COHORT_SLOT. In format 1 it had no weights, and each case weighed 1."""
    if stored is None or len(stored) == COHORT_SLOT.itemsize:
        return stored or bytes(COHORT_SLOT.itemsize)
    return stored[: 8 * WEIGHTS_AT] + stored[8 * CASES_AT :]


def _unknown_case() -> bytes:
    case = np.zeros(1, CASE)
    case["kind"], case["rung"], case["parts"] = UNDECIDED, NO_RUNG, 1
    return case.tobytes()


_UNKNOWN_CASE = _unknown_case()


def unknown_cases(names: NDArray[np.uint64]) -> NDArray[np.void]:
    cases = np.frombuffer(bytearray(_UNKNOWN_CASE) * len(names), CASE)
    cases["name"] = names
    return cases


def cases_of_format_1(names: NDArray[np.uint64], stored: bytes) -> NDArray[np.void]:
    cases, old = unknown_cases(names), np.frombuffer(stored, FORMAT_1_CASE)
    for column in old.dtype.names or ():
        cases[column] = old[column]
    cases["wrong_if"] = WRONG_EITHER_WAY * (old["label"] == Label.WRONG)
    return cases


class SliceSlot(msgspec.Struct, array_like=True):
    counts: SliceCounts
    needs_from: int
    changed_by: int


class Waiting(msgspec.Struct, array_like=True, tag=4):
    """Outcomes that came before their cases."""

    case_ids: list[bytes]
    # After a rebuild, most of these belong to cases that were archived before it.
    count_if_unmatched: bool


class RunFile(msgspec.Struct, array_like=True, frozen=True):
    """A sorted run of cases that the store keeps."""

    number: int
    last_cohort: int


class CaseFiles(msgspec.Struct):
    # Oldest first. Newer cases are in the journal, whose blocks share these serial numbers.
    runs: list[RunFile] = []
    serial: int = 0
    # Archived cases are remembered for one more window, so that late outcomes can be told.
    forgotten_through: int = 0


class SettlingClock(msgspec.Struct):
    # For "evidence" and "outcomes", the watermark of each input partition.
    watermarks: dict[str, list[int]] = {}
    watermark: int = 0
    heartbeats: bool = False
    # The time through which each source of heartbeats has vouched, and the least of them.
    sources: dict[str, int] = {}
    alive_at: int = 0
    retired: dict[str, int] = {}
    # A heartbeat vouches for outcomes on every input partition, so it waits here until all of
    # them have been read up to the moment when it was seen.
    waiting: list[Life] = []
    outcome_window_ms: int = 0
    cohort_ms: int = 1
    needs_heartbeats: bool = False
    settled_through: int = 0

    @property
    def oldest_open_cohort(self) -> int:
        return (self.settled_through // self.cohort_ms + 1) * self.cohort_ms


class Header(msgspec.Struct):
    """Written with every change to the store."""

    # The next ledger offset to apply.
    offset: int
    clock: SettlingClock
    late_outcomes: int = 0
    tally_capacity: int = 0
    block_serial: int = 0
    # Up to this offset the store was built from a ledger whose start was cut off.
    rebuilt_until: int = 0
    cases: CaseFiles = msgspec.field(default_factory=CaseFiles)


class Checkpoint(msgspec.Struct, frozen=True):
    """Published with each report: what a new owner needs besides the ledger."""

    offset: int = 0
    # The ledger before this offset is no longer needed.
    replay_from: int = 0
    archived_through: int = 0
    settled_through: int = 0
    heartbeats: bool = False
    late_outcomes: int = 0
    unmatched_outcomes: int = 0
    unmatched_errors: int = 0
    # A silent source's last heartbeat may have been trimmed from the ledger. None in format 1.
    sources: dict[str, int] | None = None


_BLOCK = "block of the join's state"
HEADER: Codec[Header] = Codec("header of the join's state", Header, format_1.header)
PENDING: Codec[Decisions | Waiting] = Codec(_BLOCK, Decisions | Waiting, format_1.entry)
SLICE_SLOTS: Codec[SliceSlot] = Codec(_BLOCK, SliceSlot)
