"""The ledger's records: the join's only input, and all that is needed to rebuild its state.

Kafka's cost is per record, so each record packs many cases, with their numbers in one array.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import EVIDENCE_FIELDS, Bools, Cases, Categories, Ints, strings
from grounded_decision.loop.records.codec import Codec

DECISION = np.dtype(
    [
        ("decided_at", "<i8"),
        ("cohort", "<i8"),
        ("activation", "<i8"),
        ("segment", "<i2"),
        ("kind", "u1"),
        ("evidence", "<f8", len(EVIDENCE_FIELDS)),
    ]
)
OUTCOME = np.dtype([("timestamp", "<i8"), ("cohort", "<i8"), ("correct", "?")])

# Well under a broker's default limit of 1 MB.
MAX_PACKED_BYTES = 500_000

_Item = TypeVar("_Item")


def cohort_of(time_ms: int | Ints, cohort_ms: int) -> int | Ints:
    """A cohort is named by the end of its slice of time."""
    return (time_ms // cohort_ms + 1) * cohort_ms


def pick(items: Sequence[_Item], rows: list[int]) -> list[_Item]:
    return [items[row] for row in rows]


class Decisions(msgspec.Struct, array_like=True, tag=0):
    case_ids: list[bytes]
    # A DECISION for each case.
    packed: bytes
    actions: list[str]
    fields: dict[str, list[str]]

    @property
    def rows(self) -> NDArray[np.void]:
        return np.frombuffer(self.packed, DECISION)

    def take(self, rows: Ints) -> "Decisions":
        chosen = rows.tolist()
        return Decisions(
            pick(self.case_ids, chosen),
            self.rows.take(rows).tobytes(),
            pick(self.actions, chosen),
            {name: pick(values, chosen) for name, values in self.fields.items()},
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Decisions"]) -> "Decisions":
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.fields)
        return cls(
            list(chain.from_iterable(part.case_ids for part in parts)),
            b"".join([part.packed for part in parts]),
            list(chain.from_iterable(part.actions for part in parts)),
            {
                name: list(
                    chain.from_iterable(
                        part.fields.get(name) or [""] * len(part.case_ids) for part in parts
                    )
                )
                for name in names
            },
        )

    def cases(self) -> Cases:
        return Cases(
            strings(list(map(bytes.decode, self.case_ids))),
            Categories.of(self.actions),
            np.ascontiguousarray(self.rows["evidence"].T),
            {name: Categories.of(values) for name, values in self.fields.items()},
        )


class Outcomes(msgspec.Struct, array_like=True, tag=1):
    case_ids: list[bytes]
    # An OUTCOME for each. Its cohort is the one it arrived in, and bounds its wait for a case.
    packed: bytes

    @classmethod
    def of(
        cls, case_ids: list[bytes], correct: Bools, timestamp_ms: Ints, cohort: int | Ints
    ) -> Self:
        rows = np.empty(len(case_ids), OUTCOME)
        rows["timestamp"], rows["cohort"], rows["correct"] = timestamp_ms, cohort, correct
        return cls(case_ids, rows.tobytes())

    @property
    def rows(self) -> NDArray[np.void]:
        return np.frombuffer(self.packed, OUTCOME)

    def take(self, rows: Ints) -> "Outcomes":
        return Outcomes(pick(self.case_ids, rows.tolist()), self.rows.take(rows).tobytes())

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> Self:
        return cls(
            list(chain.from_iterable(part.case_ids for part in parts)),
            b"".join([part.packed for part in parts]),
        )


class Watermark(msgspec.Struct, array_like=True, tag=2):
    """All that these input partitions held at `time_ms` is in the ledger."""

    source: str  # "evidence" or "outcomes"
    partitions: list[int]
    partition_count: int
    time_ms: int
    # The rule for settling travels here, so that a rebuild settles as the first pass did.
    outcome_window_ms: int
    cohort_ms: int
    needs_heartbeats: bool = False


class Life(msgspec.Struct, array_like=True, tag=3):
    """The outcome feed was alive at `time_ms`, as a worker saw at `seen_at_ms`."""

    time_ms: int
    seen_at_ms: int
    heartbeat: bool


Entry = Decisions | Outcomes | Watermark | Life
ENTRIES: Codec[Entry] = Codec("ledger record", Entry)


def by_partition(case_ids: list[bytes], partitions: int) -> Iterator[tuple[int, Ints]]:
    """The rows that each partition gets, by CRC32."""
    homes = np.fromiter(map(zlib.crc32, case_ids), np.int64, len(case_ids)) % partitions
    for partition in np.flatnonzero(np.bincount(homes)).tolist():
        yield partition, np.flatnonzero(homes == partition)


def partition_entries(entry: Decisions | Outcomes, partitions: int) -> Iterator[tuple[int, bytes]]:
    """The entry as encoded records, each with its ledger partition."""
    for partition, rows in by_partition(entry.case_ids, partitions):
        for record in ENTRIES.encode_in_parts(entry.take, rows, MAX_PACKED_BYTES):
            yield partition, record
