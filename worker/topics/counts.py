"""The records of the compacted counts topic, which is all the state that the monitor has."""

from collections.abc import Iterable

import msgspec
import numpy as np

from grounded_decision.loop.records.codec import Codec
from grounded_decision.loop.records.counts import COUNTS, Counts, Progress

_NUMBERS_IN_A_ROW = COUNTS.itemsize // 8


class CountsRow(msgspec.Struct, array_like=True, tag=0, gc=False):
    partition: int
    # One row of COUNTS: its cohort, activation and segment, then its cases.
    numbers: tuple[int, ...]

    @property
    def cohort(self) -> int:
        return self.numbers[0]

    @property
    def key(self) -> bytes:
        return b"%d/%d/%d/%d" % (self.partition, *self.numbers[:3])


class PartitionProgress(msgspec.Struct, array_like=True, tag=1):
    partition: int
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


CountsRecord = CountsRow | PartitionProgress | Snapshot
COUNTS_RECORDS: Codec[CountsRecord] = Codec("counts record", CountsRecord)


def to_rows(partition: int, counts: Counts) -> list[CountsRow]:
    table = counts.view("<i8").reshape(-1, _NUMBERS_IN_A_ROW)
    return [CountsRow(partition, tuple(numbers)) for numbers in table.tolist()]


def from_rows(rows: Iterable[CountsRow]) -> Counts:
    return np.array([row.numbers for row in rows], "<i8").reshape(-1).view(COUNTS)
