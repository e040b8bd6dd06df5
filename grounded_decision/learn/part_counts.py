"""What every candidate does on each part of a history."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.learn.betting import BETS, log_gains
from grounded_decision.learn.calibration import CalibrationScores
from grounded_decision.learn.counting import Cells, by_candidate, place_cases
from grounded_decision.learn.forecast import Forecast, smoothed_errors, weighted_forecast
from grounded_decision.learn.rate_tests import BettingTest, BinomialTest, RateTest
from grounded_decision.learn.split import Part, Split
from grounded_decision.learn.weighing import Weighing, error_size
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import SplitReport
from grounded_decision.policy.target import RiskTarget


@dataclass(frozen=True, slots=True)
class Sums:
    """For each candidate: numbers of cases, or their sizes."""

    acts: Ints | Floats
    errors: Ints | Floats
    trials: Ints | Floats


@dataclass(frozen=True, slots=True)
class PartCounts:
    """Each candidate's counts on one part."""

    cases: int
    acts: Ints
    errors: Ints
    trials: Ints
    sizes: Sums
    test: RateTest

    def report(self, chosen: int | None, confidence: float | None) -> SplitReport:
        if chosen is None:
            return SplitReport(self.cases, 0, 0, confidence and 1.0)
        bound = confidence and self.test.upper_bound(chosen, confidence)
        return SplitReport(self.cases, int(self.acts[chosen]), int(self.errors[chosen]), bound)


@dataclass(frozen=True, slots=True)
class Counts:
    grid: ParameterGrid
    forecast: Forecast
    risk: PartCounts
    holdout: PartCounts


def count_parts(
    split: Split,
    weighing: Weighing,
    grid: ParameterGrid,
    scores: CalibrationScores,
    target: RiskTarget,
    *,
    smooth: bool,
) -> Counts:
    group_count, held = 2 * len(Part), split.invalid | weighing.over_cap
    groups = np.where(held, np.int8(group_count), 2 * split.parts + split.wrong)
    cells = place_cases(split.history.cases, grid, scores)
    by_group = cells.count(groups, group_count)
    wrong, every = by_group[1::2], by_group[0::2] + by_group[1::2]

    def weighed(part: Part, sizes: Floats) -> _WeighedPart:
        rows = split.parts == part
        right, erring = (np.flatnonzero(groups == 2 * part + is_wrong) for is_wrong in (0, 1))
        trials = sizes[rows] if target.counts_holds else None
        return _WeighedPart(
            grid, cells.take(right), sizes[right], cells.take(erring), sizes[erring], trials
        )

    seen, expected = every[Part.CALIBRATION], wrong[Part.CALIBRATION].astype(np.float64)
    if smooth:
        for line, errors in enumerate(wrong[Part.CALIBRATION]):
            expected[line] = smoothed_errors(seen[line], errors, target.max_risk)
    planning_cases, risk_cases = split.size(Part.CALIBRATION), split.size(Part.RISK)
    if weighing.sizes is None or weighing.prospects is None:
        acts, errors = by_candidate(seen, grid), by_candidate(expected, grid)
        forecast = Forecast(acts, errors, planning_cases, risk_cases)
    else:
        planning = weighed(Part.CALIBRATION, weighing.sizes)
        forecast = weighted_forecast(
            grid,
            planning.by_cell(),
            expected / np.maximum(seen, 1),
            planning.wrong_sizes,
            total=weighing.sizes[split.parts == Part.CALIBRATION].sum(),
            scale=risk_cases / planning_cases,
        )

    def on(part: Part) -> PartCounts:
        if size := split.size(part):
            acts, errors = by_candidate(every[part], grid), by_candidate(wrong[part], grid)
        else:
            acts = errors = np.zeros(grid.size, np.int64)
        trials = np.full(grid.size, size) if target.counts_holds else acts
        if weighing.sizes is None or not size:
            test = BinomialTest(target.max_risk, errors, trials)
            return PartCounts(size, acts, errors, trials, Sums(acts, errors, trials), test)
        own = weighed(part, weighing.sizes)
        sums = own.sums()
        if weighing.prospects is None:
            return PartCounts(size, acts, errors, trials, sums, own.binomial(target.max_risk))
        planned = np.multiply(planning.sums().trials, size / planning_cases)
        bets = weighing.prospects.best_bets(planned, weighing.goal)
        return PartCounts(
            size, acts, errors, trials, sums, own.betting(target.max_risk, bets, sums)
        )

    return Counts(grid, forecast, on(Part.RISK), on(Part.HOLDOUT))


# From cases' sizes to a quantity for each.
_OfSizes = Callable[[Floats], Floats]


@dataclass(frozen=True, slots=True)
class _WeighedPart:
    """The cases of one part that some candidate may act on, the right and the wrong ones."""

    grid: ParameterGrid
    right: Cells
    right_sizes: Floats
    wrong: Cells
    wrong_sizes: Floats
    # If a held case is a trial, the sizes of all the part's cases.
    all_sizes: Floats | None

    def by_cell(self) -> Floats:
        return self.right.total(self.right_sizes) + self.wrong.total(self.wrong_sizes)

    def over_trials(self, if_right: _OfSizes, if_wrong: _OfSizes) -> Floats:
        """A quantity's sum over each candidate's trials."""
        erring = if_wrong(self.wrong_sizes)
        if self.all_sizes is None:
            by_cell = self.right.total(if_right(self.right_sizes)) + self.wrong.total(erring)
            return by_candidate(by_cell, self.grid)
        by_cell = self.wrong.total(erring - if_right(self.wrong_sizes))
        sums: Floats = by_candidate(by_cell, self.grid) + if_right(self.all_sizes).sum()
        return sums

    def sums(self) -> Sums:
        acts = by_candidate(self.by_cell(), self.grid)
        errors = by_candidate(self.wrong.total(self.wrong_sizes), self.grid)
        trials = acts if self.all_sizes is None else np.maximum(acts, self.all_sizes.sum())
        return Sums(acts, errors, trials)

    def binomial(self, max_risk: float) -> BinomialTest:
        """A case lighter than was planned for counts in full if wrong, and else not at all."""
        errors = self.over_trials(np.zeros_like, np.ceil).astype(np.int64)
        return BinomialTest(max_risk, errors, self.over_trials(np.floor, np.ceil).astype(np.int64))

    def log_wealth(self, bet: float, rate: float) -> Floats:
        return self.over_trials(
            lambda sizes: log_gains(sizes, bet, rate, wrong=False),
            lambda sizes: log_gains(sizes, bet, rate, wrong=True),
        )

    def betting(self, max_risk: float, bets: Floats, sums: Sums) -> BettingTest:
        log_wealth = np.zeros(len(bets))
        for bet in np.unique(bets).tolist():
            np.copyto(log_wealth, self.log_wealth(bet, max_risk), where=bets == bet)
        sizes = np.concatenate([self.right_sizes, self.wrong_sizes])
        unit = error_size(sizes, self.wrong_sizes)
        trials = sizes if self.all_sizes is None else self.all_sizes
        gain = log_gains(trials, BETS[0], max_risk, wrong=False).sum() / max(len(trials), 1)
        errors, in_units = sums.errors / unit, sums.trials / unit
        return BettingTest(max_risk, errors, in_units, gain, bets, log_wealth, self.log_wealth)
