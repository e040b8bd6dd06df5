"""The records of the compacted counts topic, which is all the state that the monitor has."""

from collections.abc import Iterator

import msgspec
import numpy as np

from grounded_decision.loop.counts import Counts, Progress
from grounded_decision.loop.stored import Codec


class CohortCounts(msgspec.Struct, array_like=True, tag=0):
    partition: int
    cohort: int
    # All of the cohort's rows in that ledger partition, as COUNTS.
    packed: bytes

    @property
    def key(self) -> bytes:
        return b"counts/%d/%d" % (self.partition, self.cohort)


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


CountsRecord = CohortCounts | PartitionProgress | Snapshot
COUNTS_RECORDS: Codec[CountsRecord] = Codec("counts record", CountsRecord)


def by_cohort(partition: int, counts: Counts) -> Iterator[CohortCounts]:
    """`counts` is in cohort order."""
    cohorts, starts = np.unique(counts["cohort"], return_index=True)
    packed, cuts = counts.tobytes(), (np.append(starts, len(counts)) * counts.itemsize).tolist()
    for cohort, start, stop in zip(cohorts.tolist(), cuts, cuts[1:], strict=False):
        yield CohortCounts(partition, cohort, packed[start:stop])
