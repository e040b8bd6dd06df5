"""The join's counts by slice of time and by rung, summed over partitions for each segment."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.counts import (
    CELL,
    CELLS,
    COUNTED_KINDS,
    DELAY_BINS,
    DELAYS_AT,
    HEADS_AT,
    LATE_ERRORS_AT,
    LATEST_MS,
    NO_RUNG,
    UNSEEN_SEGMENT,
    Kind,
    Label,
    SliceCounts,
)
from grounded_decision.loop.steer.rungs import RUNGS

# The columns of a slice. These four are by rung, so they cover the cases that steering decides.
ACTS, ACT_ERRORS, HOLDS, HOLD_ERRORS = (slice(i * RUNGS, (i + 1) * RUNGS) for i in range(4))
DELAYS = slice(4 * RUNGS, 4 * RUNGS + DELAY_BINS)
# Of those cases, over all rungs. An act whose silence means correct is neither right nor missing.
ACTS_RIGHT, ACTS_MISSING, HOLDS_RIGHT, LATE_ERRORS = range(DELAYS.stop, DELAYS.stop + 4)
# Cases that the params hold, and those of them that have an outcome.
OTHER_HOLDS, OTHERS_RIGHT, _UNREAD = range(LATE_ERRORS + 1, LATE_ERRORS + 4)
# All of the above are weights. These are numbers of cases: by rung, and then those with none.
COLUMNS = _UNREAD + RUNGS + 2
HEADS = slice(_UNREAD + 1, COLUMNS)


def _columns_of_cells() -> Ints:
    """Each of the join's cells adds to a column for its case, and to one for its outcome."""
    columns = np.full((2, CELLS), _UNREAD)
    case, outcome = (row[:HEADS_AT].reshape(-1, COUNTED_KINDS, len(Label)) for row in columns)
    rungs, acted = np.arange(RUNGS), slice(Kind.ACTED, None)
    case[rungs, acted] = ACTS.start + rungs[:, None, None]
    case[rungs, Kind.HELD] = HOLDS.start + rungs[:, None]
    case[NO_RUNG, Kind.HELD] = OTHER_HOLDS
    outcome[rungs, acted, Label.WRONG] = ACT_ERRORS.start + rungs[:, None]
    outcome[rungs, Kind.HELD, Label.WRONG] = HOLD_ERRORS.start + rungs
    outcome[rungs, Kind.ACTED, Label.RIGHT] = ACTS_RIGHT
    outcome[rungs, Kind.ACTED, Label.MISSING] = ACTS_MISSING
    outcome[rungs, Kind.HELD, Label.RIGHT] = HOLDS_RIGHT
    outcome[NO_RUNG, Kind.HELD, Label.RIGHT] = OTHERS_RIGHT
    columns[0, HEADS_AT:DELAYS_AT] = np.arange(HEADS.start, HEADS.stop)
    columns[0, DELAYS_AT:LATE_ERRORS_AT] = np.arange(DELAYS.start, DELAYS.stop)
    columns[0, LATE_ERRORS_AT] = LATE_ERRORS
    return columns


_COLUMNS_OF = _columns_of_cells()
# The end of a slice, the partition, the activation and the segment's number.
_Key = tuple[int, int, int, int]


@dataclass(frozen=True, slots=True)
class Slices:
    """One segment's slices that have cases, oldest first. Each is named by its end."""

    end_ms: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    counts: Floats = field(default_factory=lambda: np.zeros((0, COLUMNS)))

    def __len__(self) -> int:
        return len(self.end_ms)

    def split(self, through_ms: int) -> tuple["Slices", "Slices"]:
        at = self.end_ms.searchsorted(through_ms, side="right")
        ends, counts = self.end_ms, self.counts
        return Slices(ends[:at], counts[:at]), Slices(ends[at:], counts[at:])

    def in_units_of(self, typical: float) -> "Slices":
        """Weights as so many typical cases, which chance moves as it does a count of cases."""
        if typical == 1:
            return self
        return Slices(
            self.end_ms, self.counts / np.where(np.arange(COLUMNS) < HEADS.start, typical, 1)
        )

    @property
    def acts_heard(self) -> float:
        return float(
            self.counts[:, ACT_ERRORS].sum() + self.counts[:, [ACTS_RIGHT, LATE_ERRORS]].sum()
        )

    def plus(self, changes: list[tuple[int, int, bytes]]) -> "Slices":
        """Each change is the end of a slice, a sign, and the cells to add with that sign."""
        ends, signs, packed = zip(*changes, strict=True)
        cells = np.frombuffer(b"".join(packed), CELL)
        sizes = [len(each) // CELL.itemsize for each in packed]
        end_ms = np.union1d(self.end_ms, ends)
        counts = np.zeros((len(end_ms), COLUMNS))
        counts[end_ms.searchsorted(self.end_ms)] = self.counts
        rows = (end_ms.searchsorted(ends) * COLUMNS).repeat(sizes)
        amounts = np.array(signs, np.float64).repeat(sizes) * cells["count"]
        for columns in _COLUMNS_OF:
            np.add.at(counts.reshape(-1), rows + columns[cells["cell"]], amounts)
        return Slices(end_ms, counts)


class OpenSlices:
    """The slices that have not settled. Reports are absolute, so each replaces the one before."""

    def __init__(self) -> None:
        self.by_segment: defaultdict[str, Slices] = defaultdict(Slices)
        self._summed: defaultdict[int, dict[_Key, bytes]] = defaultdict(dict)
        self._waiting: dict[_Key, bytes] = {}
        self.oldest_end_ms = LATEST_MS

    def update(self, partition: int, reports: Iterable[SliceCounts]) -> None:
        for each in reports:
            self._waiting[each.end, partition, each.activation, each.segment] = each.cells
            self.oldest_end_ms = min(self.oldest_end_ms, each.end)

    def sum_up(self, control: ControlState) -> None:
        """Reports wait for this, since only the control state knows the segments' names."""
        waiting, self._waiting = self._waiting, {}
        keys = np.array(list(waiting), np.int64).reshape(-1, 4)
        numbers = control.layouts.renumber(keys[:, 2], keys[:, 3].clip(UNSEEN_SEGMENT)).tolist()
        changes: defaultdict[int, list[tuple[int, int, bytes]]] = defaultdict(list)
        for (key, cells), number in zip(waiting.items(), numbers, strict=True):
            summed = self._summed[key[0]]
            changes[number] += (key[0], 1, cells), (key[0], -1, summed.get(key, b""))
            summed[key] = cells
        for number, name in enumerate(control.segments):
            if number in changes:
                self.by_segment[name] = self.by_segment[name].plus(changes[number])

    def pop_through(self, through_ms: int) -> dict[str, Slices]:
        """Call `sum_up` first."""
        settled = {}
        for end in [end for end in self._summed if end <= through_ms]:
            del self._summed[end]
        self.oldest_end_ms = min(self._summed, default=LATEST_MS)
        for name, slices in self.by_segment.items():
            settled[name], self.by_segment[name] = slices.split(through_ms)
        return {name: slices for name, slices in settled.items() if len(slices)}
