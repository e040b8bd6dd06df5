"""Learn then Test on one segment's history: split, count, test, choose."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from grounded_decision.cases.table import Bools, History, Ints
from grounded_decision.learn import findings, procedures, tails
from grounded_decision.learn.arrays import decision_line_candidates
from grounded_decision.learn.calibration import MAX_SCORES, CalibrationScores, calibrate
from grounded_decision.learn.counting import by_candidate, count_cells
from grounded_decision.learn.fingerprint import dataset_fingerprint
from grounded_decision.learn.forecast import Forecast, smoothed_errors
from grounded_decision.learn.historical import PastCases, history_to_learn_from
from grounded_decision.learn.procedures import Tests
from grounded_decision.learn.recipe import Recipe
from grounded_decision.learn.run import Candidates, LearningRun
from grounded_decision.learn.sequences import classic_sequence, wide_sequence
from grounded_decision.learn.split import Part, Split, check_seed, split_history
from grounded_decision.learn.statistics import minimum_trials_to_certify, upper_confidence_bound
from grounded_decision.policy.checks import MARGIN_CLOSED
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import LearnedParameters, LearningStatus, SplitReport
from grounded_decision.policy.target import Procedure, RiskTarget


def learning_run(
    cases: PastCases,
    target: RiskTarget,
    *,
    grid: ParameterGrid | None = None,
    calibration_fraction: float = 0.3,
    holdout_fraction: float = 0.2,
    seed: int = 0,
    procedure: Procedure = "fixed_sequence",
) -> LearningRun:
    """The classic recipe, with every candidate's test."""
    recipe = Recipe("classic", calibration_fraction, holdout_fraction, procedure, grid)
    history = history_to_learn_from(cases)
    return run_recipe(history, target, recipe, significance=target.significance, seed=seed)


def learn_parameters(
    cases: PastCases,
    target: RiskTarget,
    *,
    grid: ParameterGrid | None = None,
    calibration_fraction: float = 0.3,
    holdout_fraction: float = 0.2,
    seed: int = 0,
    procedure: Procedure = "fixed_sequence",
) -> LearnedParameters:
    """The classic recipe. `learn_policy` has the wide one, which acts more often."""
    return learning_run(
        cases,
        target,
        grid=grid,
        calibration_fraction=calibration_fraction,
        holdout_fraction=holdout_fraction,
        seed=seed,
        procedure=procedure,
    ).learned


def run_recipe(
    history: History,
    target: RiskTarget,
    recipe: Recipe,
    *,
    significance: Fraction,
    seed: int,
    score_budget: int = MAX_SCORES,
    prior: History | None = None,
) -> LearningRun:
    """With `prior`, those cases are the calibration part, and none of `history` is."""
    seed = check_seed(seed)
    split = split_history(history, recipe, seed, prior)
    calibration = calibrate(split, pooled=recipe.name == "wide", budget=score_budget)
    grid = recipe.grid_for(split.history.cases, _decision_lines(split, recipe.decision_lines))
    counts = _count(split, grid, calibration.scores, target, smooth=recipe.name == "wide")
    tests, level = _test(counts, target, recipe, significance, may_be_stale=split.prior_cases > 0)
    risk, holdout = counts.risk, counts.holdout
    candidates = Candidates(grid, target.max_risk, risk.acts, risk.errors, risk.trials, tests)
    chosen = _choose(candidates)
    margin, prefactor, line, alpha, support = (
        (MARGIN_CLOSED, 0.0, None, 0.0, 0.0) if chosen is None else grid.settings(chosen)
    )

    needed = minimum_trials_to_certify(target.max_risk, level)
    found: list[findings.Finding] = []
    if chosen is None:
        found += findings.on_failure(
            candidates,
            cases=len(history),
            risk_cases=risk.cases,
            needed=needed,
            level=level,
            sequence=recipe.procedure == "fixed_sequence",
        )
    mildest_alpha = min(filter(None, grid.conformal_alphas), default=0.0)
    found += findings.on_calibration(calibration, alpha or mildest_alpha)
    found += findings.on_history(history, split.invalid[: len(history)])

    learned = LearnedParameters(
        status=LearningStatus.NO_SAFE_CONFIGURATION if chosen is None else LearningStatus.CERTIFIED,
        reconstruction_margin=margin,
        operational_fk_prefactor=prefactor,
        conformal_alpha=alpha,
        decision_line=line,
        minimum_support=support,
        calibration_scores=calibration.scores,
        known_actions=tuple(calibration.scores),
        require_support=support > 0 and not np.isnan(history.cases.column("support")).any(),
        scores_in_unit_interval=calibration.in_unit_interval,
        target=target,
        grid=grid,
        procedure=recipe.procedure,
        recipe=recipe.name,
        seed=seed,
        significance=float(significance),
        prior_cases=split.prior_cases,
        risk_split=risk.report(chosen, confidence=None),
        holdout=holdout.report(chosen, target.confidence),
        split_sizes={
            "calibration": len(history) - risk.cases - holdout.cases,
            "risk": risk.cases,
            "holdout": holdout.cases,
        },
        configurations_tried=grid.size,
        configurations_certified=int(np.count_nonzero(tests.certified)),
        minimum_risk_cases_needed=needed,
        dataset_fingerprint=dataset_fingerprint(history),
        warnings=tuple(finding.explain() for finding in found),
    )
    return LearningRun(learned, candidates, float(level), chosen)


@dataclass(frozen=True, slots=True)
class _PartCounts:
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
class _Counts:
    grid: ParameterGrid
    forecast: Forecast
    risk: _PartCounts
    holdout: _PartCounts


def _decision_lines(split: Split, count: int) -> tuple[float | None, ...]:
    if not count:
        return (None,)
    return decision_line_candidates(split.history.take(split.parts == Part.CALIBRATION), count)


def _count(
    split: Split,
    grid: ParameterGrid,
    scores: CalibrationScores,
    target: RiskTarget,
    *,
    smooth: bool,
) -> _Counts:
    group_count = 2 * len(Part)
    groups = np.where(split.invalid, np.int8(group_count), 2 * split.parts + split.wrong)
    cells = count_cells(split.history.cases, groups, group_count, grid, scores)
    wrong, every = cells[1::2], cells[0::2] + cells[1::2]

    def on(part: Part) -> _PartCounts:
        if not (size := split.size(part)):
            none = np.zeros(grid.size, np.int64)
            return _PartCounts(0, none, none, none)
        acts, errors = by_candidate(every[part], grid), by_candidate(wrong[part], grid)
        trials = np.full(grid.size, size) if target.counts_holds else acts
        return _PartCounts(size, acts, errors, trials)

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
    return _Counts(grid, forecast, on(Part.RISK), on(Part.HOLDOUT))


def _test(
    counts: _Counts, target: RiskTarget, recipe: Recipe, level: Fraction, *, may_be_stale: bool
) -> tuple[Tests, Fraction]:
    """The tests, and the level of the first."""
    errors, trials, size = counts.risk.errors, counts.risk.trials, len(counts.risk.errors)

    def passes(rows: Ints, at: Fraction) -> Bools:
        return tails.at_most(errors[rows], trials[rows], target.max_risk, at)

    if recipe.procedure == "bonferroni":
        return procedures.bonferroni(size, level, passes), level / size
    if recipe.procedure == "holm":
        ascending = np.argsort(tails.log_tails(errors, trials, target.max_risk), kind="stable")
        return procedures.holm(ascending, level, passes), level / size
    if recipe.name == "classic":
        stretches = [classic_sequence(counts.forecast, target, level)]
    else:
        stretches = wide_sequence(
            counts.forecast, counts.grid, target, level, may_be_stale=may_be_stale
        )
    return procedures.fixed_sequence(stretches, level, passes), level / len(stretches)


def _choose(candidates: Candidates) -> int | None:
    """Most acts, then fewest errors, then grid order."""
    certified = np.flatnonzero(candidates.certified)
    ranking = np.lexsort((certified, candidates.errors[certified], -candidates.acts[certified]))
    return int(certified[ranking[0]]) if len(certified) else None
