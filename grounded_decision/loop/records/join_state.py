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

# What is stored under a case's id. New columns go at the end, and `unpack_cases` fills them in.
# - `first_offset` is at or before the case's first ledger entry.
# - `wrong_if` has a bit for each action class, set if the outcomes make that action wrong.
# - `outcome_hash` is of the one outcome id that the case has had. With several, `reports` counts
#   the REPORTs that follow the row.
# - `late_error` is set once an error that came too late has been counted.
CASE = layout(
    "cohort:i8 first_offset:i8 labelled_at:i8 slot:i4 kind:u1 label:u1 "
    "reports:u1 wrong_if:u1 outcome_hash:u4 late_error:b1 "
    "action_class:u1 rung:u1 segment:i2 activation:i4 slice:i8 parts:i8"
)
# The newest outcome under one outcome id.
REPORT = layout("outcome_hash:i8 labelled_at:i8 wrong_if:u1")
WRONG_EITHER_WAY = 0b11
# The kind of a case that has no decision yet; it may have an outcome that waits for one.
UNDECIDED = len(Kind)
_FORMAT_1_BYTES = 30

# The counts of one cohort, activation and segment. `needs_from` is the first ledger offset on
# which they depend, and `changed_by` the offset that the join had reached when they last changed.
COHORT_SLOT = np.dtype([("counts", COUNTS), ("needs_from", "<i8"), ("changed_by", "<i8")])


def whole_slot(stored: bytes | None) -> bytes:
    """A COHORT_SLOT. In format 1 it had no weights, and each case weighed 1."""
    if stored is None or len(stored) == COHORT_SLOT.itemsize:
        return stored or bytes(COHORT_SLOT.itemsize)
    return stored[: 8 * WEIGHTS_AT] + stored[8 * CASES_AT :]


def _blank_case(wrong_if: int) -> bytes:
    case = np.zeros(1, CASE)
    case["kind"], case["rung"], case["wrong_if"] = UNDECIDED, NO_RUNG, wrong_if
    case["parts"] = 1
    return case.tobytes()


_UNKNOWN_CASE, _WRONG_CASE = _blank_case(0), _blank_case(WRONG_EITHER_WAY)


def unpack_cases(stored: list[bytes | None]) -> NDArray[np.void]:
    rows = [case or _UNKNOWN_CASE for case in stored]
    if set(map(len, rows)) != {CASE.itemsize}:
        rows = list(map(_whole_row, rows))
    return np.frombuffer(bytearray().join(rows), CASE)


def _whole_row(case: bytes) -> bytes:
    if len(case) == _FORMAT_1_BYTES:
        return case + (_WRONG_CASE if case[-1] == Label.WRONG else _UNKNOWN_CASE)[len(case) :]
    return case[: CASE.itemsize]


class SliceSlot(msgspec.Struct, array_like=True):
    counts: SliceCounts
    needs_from: int
    changed_by: int


class Waiting(msgspec.Struct, array_like=True, tag=4):
    """Outcomes that came before their cases."""

    case_ids: list[bytes]
    # After a rebuild, most of these belong to cases that were archived before it.
    count_if_unmatched: bool


class Expiring(msgspec.Struct, array_like=True, tag=5):
    """Archived cases, remembered for one more window so that late outcomes can be told."""

    case_ids: list[bytes]
    # Apart from those, since an act never moves to another cohort and is deleted unread.
    acts: list[bytes] = []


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
EXPIRING: Codec[Expiring] = Codec(_BLOCK, Expiring)
SLICE_SLOTS: Codec[SliceSlot] = Codec(_BLOCK, SliceSlot)
