"""The monitor's settled state, as it is handed to the next owner. New fields need defaults."""

from dataclasses import dataclass, field

import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.loop.monitor.segment_risk import SegmentRisk
from grounded_decision.loop.monitor.tally import COLUMNS
from grounded_decision.loop.monitor.uncounted import RecentGrowth
from grounded_decision.loop.records import format_1
from grounded_decision.loop.records.codec import Codec
from grounded_decision.loop.steer.law import Remembered


@dataclass(slots=True)
class SettledRisk:
    through: int = 0
    totals: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))
    unmatched_errors: RecentGrowth = field(default_factory=RecentGrowth)
    # One for each segment of the params as they were at this offset.
    segmented_since: int = -1
    segments: list[SegmentRisk] = field(default_factory=list)
    steering: dict[str, Remembered] = field(default_factory=dict)


SNAPSHOTS: Codec[SettledRisk] = Codec(
    "snapshot of the monitor", SettledRisk, format_1.snapshot, compressed=True
)
