"""Errors that were reported and are in no cohort: those that came late, or found no case.

They may all belong to acts, so the status allows for them at the rate at which they have come.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from grounded_decision.loop.control.layouts import Layouts
from grounded_decision.loop.records.counts import CELL, LATE_ERRORS_AT, SliceCounts

_MARKS_IN_A_SPAN = 32
_LATE_CELL = np.array(LATE_ERRORS_AT, CELL["cell"]).tobytes()


@dataclass(slots=True)
class RecentGrowth:
    """How much a running total has grown over about the last span of time."""

    total: int = 0
    before: int = 0
    # Times, each with the total then.
    marks: list[tuple[int, int]] = field(default_factory=list)

    @property
    def amount(self) -> int:
        return max(self.total - self.before, 0)

    def note(self, time_ms: int, total: int, span_ms: int) -> None:
        while self.marks and self.marks[0][0] <= time_ms - span_ms:
            _, self.before = self.marks.pop(0)
        if self.marks and time_ms < self.marks[-1][0] + span_ms // _MARKS_IN_A_SPAN:
            self.marks[-1] = self.marks[-1][0], total
        else:
            self.marks.append((time_ms, total))
        self.total = total


class LateErrors:
    """Those that came in the slices that are still open, and so in about the last window."""

    def __init__(self) -> None:
        # By slice, activation, segment and partition.
        self._counts: dict[tuple[int, int, int, int], int] = {}

    def update(self, partition: int, slices: Iterable[SliceCounts]) -> None:
        for counts in slices:
            if (last := counts.cells[-CELL.itemsize :]).startswith(_LATE_CELL):
                key = counts.end, counts.activation, counts.segment, partition
                count = int(np.frombuffer(last, CELL)["count"][0])
                self._counts[key] = max(count, self._counts.get(key, 0))

    def by_segment(self, settled_through: int, layouts: Layouts) -> Counter[int]:
        self._counts = {key: n for key, n in self._counts.items() if key[0] > settled_through}
        _, activation, segment, _ = np.array(list(self._counts), np.int64).reshape(-1, 4).T
        errors: Counter[int] = Counter()
        numbers = layouts.renumber(activation, segment).tolist()
        for number, count in zip(numbers, self._counts.values(), strict=True):
            errors[number] += count
        return errors
