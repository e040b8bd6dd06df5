"""What every candidate does on each part of a history."""

from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.learn.calibration import CalibrationScores
from grounded_decision.learn.counting import by_candidate, count_cells
from grounded_decision.learn.forecast import Forecast, smoothed_errors
from grounded_decision.learn.split import Part, Split
from grounded_decision.learn.statistics import upper_confidence_bound
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import SplitReport
from grounded_decision.policy.target import RiskTarget


@dataclass(frozen=True, slots=True)
class PartCounts:
    """Each candidate's counts on one part."""

    cases: int
    acts: Ints
    errors: Ints
    trials: Ints

    def report(self, chosen: int | None, confidence: float | None) -> SplitReport:
        if chosen is None:
            return SplitReport(self.cases, 0, 0, confidence and 1.0)
        errors, trials = int(self.errors[chosen]), int(self.trials[chosen])
        bound = confidence and upper_confidence_bound(errors, trials, confidence)
        return SplitReport(self.cases, int(self.acts[chosen]), errors, bound)


@dataclass(frozen=True, slots=True)
class Counts:
    grid: ParameterGrid
    forecast: Forecast
    risk: PartCounts
    holdout: PartCounts


def count_parts(
    split: Split,
    grid: ParameterGrid,
    scores: CalibrationScores,
    target: RiskTarget,
    *,
    smooth: bool,
) -> Counts:
    group_count = 2 * len(Part)
    groups = np.where(split.invalid, np.int8(group_count), 2 * split.parts + split.wrong)
    cells = count_cells(split.history.cases, groups, group_count, grid, scores)
    wrong, every = cells[1::2], cells[0::2] + cells[1::2]

    def on(part: Part) -> PartCounts:
        if not (size := split.size(part)):
            none = np.zeros(grid.size, np.int64)
            return PartCounts(0, none, none, none)
        acts, errors = by_candidate(every[part], grid), by_candidate(wrong[part], grid)
        trials = np.full(grid.size, size) if target.counts_holds else acts
        return PartCounts(size, acts, errors, trials)

    seen, expected = every[Part.CALIBRATION], wrong[Part.CALIBRATION].astype(np.float64)
    if smooth:
        for line, errors in enumerate(wrong[Part.CALIBRATION]):
            expected[line] = smoothed_errors(seen[line], errors, target.max_risk)
    forecast = Forecast(
        by_candidate(seen, grid),
        by_candidate(expected, grid),
        split.size(Part.CALIBRATION),
        split.size(Part.RISK),
    )
    return Counts(grid, forecast, on(Part.RISK), on(Part.HOLDOUT))
