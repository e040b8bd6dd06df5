"""Learn then Test on one segment's history: split, count, test, choose."""

import operator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases import Bools, History, Ints
from grounded_decision.checks import MARGIN_CLOSED
from grounded_decision.errors import UserError
from grounded_decision.gate import invalid_evidence
from grounded_decision.learn import advice, procedures, sequences, tails
from grounded_decision.learn.arrays import decision_line_candidates
from grounded_decision.learn.calibration import MAX_SCORES, pooled_scores, scores_by_action
from grounded_decision.learn.counting import count_acts
from grounded_decision.learn.fingerprint import dataset_fingerprint
from grounded_decision.learn.grid import ParameterGrid
from grounded_decision.learn.historical import PastCases, as_history
from grounded_decision.learn.params import LearnedParameters, LearningStatus, SplitReport
from grounded_decision.learn.procedures import Tests
from grounded_decision.learn.recipe import Recipe
from grounded_decision.learn.run import Candidates, LearningRun
from grounded_decision.learn.sequences import Forecast
from grounded_decision.learn.statistics import minimum_trials_to_certify, upper_confidence_bound
from grounded_decision.learn.target import Procedure, RiskTarget

MAX_ACTIONS = 1_000

_CALIBRATION, _HOLDOUT, _RISK = range(3)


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
    history = as_history(cases)
    if not len(history):
        raise UserError("the history has no cases")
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


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**64:
        raise UserError(f"seed must be a whole number from 0 to 2^64 - 1, not {seed}")
    return operator.index(seed)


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
    fresh, prior_cases = history, len(prior or ())
    invalid = fresh_invalid = invalid_evidence(fresh.cases)
    parts = _split(len(fresh), recipe, seed, calibrate=not prior_cases)
    if prior is not None and prior_cases:
        history = History.concatenate([fresh, prior])
        invalid = np.append(invalid, invalid_evidence(prior.cases))
        parts = np.append(parts, np.full(prior_cases, _CALIBRATION, np.int8))
    sizes = [int(np.count_nonzero(parts == part)) for part in range(3)]
    wrong = history.action_was_correct != 1

    actions = _actions(fresh, ~fresh_invalid, min(MAX_ACTIONS, score_budget))
    all_scores = history.cases.column("label_score")
    in_unit = not (((all_scores < 0) | (all_scores > 1)) & ~invalid).any()
    right = np.flatnonzero((parts == _CALIBRATION) & ~wrong & ~invalid)
    scores, proposed = all_scores[right], history.cases.actions.take(right)
    if pooled := recipe.name == "wide":
        calibration = pooled_scores(scores, actions, score_budget)
    else:
        calibration = scores_by_action(scores, proposed, actions, score_budget)

    lines: tuple[float | None, ...] = (None,)
    if recipe.decision_lines:
        lines = decision_line_candidates(history.take(parts == _CALIBRATION), recipe.decision_lines)
    grid = recipe.grid_for(history.cases, lines)
    groups = np.where(invalid, np.int8(6), 2 * parts + wrong)
    counts = count_acts(history.cases, groups, 6, grid, calibration).reshape(3, 2, grid.size)
    acts, errors = counts.sum(axis=1), counts[:, 1]
    trials = [np.full(grid.size, sizes[p]) if target.counts_holds else acts[p] for p in range(3)]

    forecast = Forecast(acts[_CALIBRATION], errors[_CALIBRATION], sizes[_CALIBRATION], sizes[_RISK])
    tests, level = _test(errors[_RISK], trials[_RISK], forecast, grid, target, recipe, significance)
    candidates = Candidates(grid, target.max_risk, acts[_RISK], errors[_RISK], trials[_RISK], tests)
    chosen = _choose(candidates)
    margin, prefactor, line, alpha, support = (
        (MARGIN_CLOSED, 0.0, None, 0.0, 0.0) if chosen is None else grid.settings(chosen)
    )

    def report(part: int) -> SplitReport:
        made, erred, tried = (
            0 if chosen is None else int(table[part][chosen]) for table in (acts, errors, trials)
        )
        bound = None if part == _RISK else upper_confidence_bound(erred, tried, target.confidence)
        return SplitReport(sizes[part], made, erred, bound)

    needed = minimum_trials_to_certify(target.max_risk, level)
    warnings: list[str] = []
    if chosen is None:
        warnings += advice.on_failure(
            candidates,
            cases=max(len(fresh), 1),
            risk_cases=sizes[_RISK],
            needed=needed,
            level=float(level),
            sequence=recipe.procedure == "fixed_sequence",
        )
    own = dict(zip(proposed.names, np.bincount(proposed.codes).tolist(), strict=False))
    warnings += advice.on_calibration(
        {action: own.get(action, 0) for action in actions},
        {action: len(calibration[action]) for action in actions},
        pooled,
        alpha or min(filter(None, grid.conformal_alphas), default=0.0),
    )
    warnings += advice.on_history(fresh, fresh_invalid)

    learned = LearnedParameters(
        status=LearningStatus.NO_SAFE_CONFIGURATION if chosen is None else LearningStatus.CERTIFIED,
        reconstruction_margin=margin,
        operational_fk_prefactor=prefactor,
        conformal_alpha=alpha,
        decision_line=line,
        minimum_support=support,
        calibration_scores=calibration,
        known_actions=actions,
        require_support=support > 0 and not np.isnan(fresh.cases.column("support")).any(),
        scores_in_unit_interval=in_unit,
        target=target,
        grid=grid,
        procedure=recipe.procedure,
        recipe=recipe.name,
        seed=seed,
        significance=float(significance),
        prior_cases=prior_cases,
        risk_split=report(_RISK),
        holdout=report(_HOLDOUT),
        split_sizes={
            "calibration": sizes[_CALIBRATION] - prior_cases,
            "risk": sizes[_RISK],
            "holdout": sizes[_HOLDOUT],
        },
        configurations_tried=grid.size,
        configurations_certified=int(np.count_nonzero(candidates.certified)),
        minimum_risk_cases_needed=needed,
        dataset_fingerprint=dataset_fingerprint(fresh),
        warnings=tuple(warnings),
    )
    return LearningRun(learned, candidates, float(level), chosen)


def _split(count: int, recipe: Recipe, seed: int, *, calibrate: bool) -> NDArray[np.int8]:
    """The part of each case. Labelling them spares a shuffled copy of the history."""
    calibration = round(recipe.calibration_fraction * count) if calibrate else 0
    set_aside = calibration + round(recipe.holdout_fraction * count)
    if set_aside >= count > 0:
        raise UserError(f"the fractions leave no risk part among {count:,} cases")
    parts = np.full(count, _RISK, np.int8)
    if set_aside:
        order = np.random.default_rng(seed).permutation(count)
        parts[order[:calibration]] = _CALIBRATION
        parts[order[calibration:set_aside]] = _HOLDOUT
    return parts


def _actions(history: History, valid: Bools, limit: int) -> tuple[str, ...]:
    proposed = history.cases.actions
    seen = np.flatnonzero(np.bincount(proposed.codes[valid]))
    if len(seen) > limit:
        raise UserError(
            f"proposed_action has {len(seen):,} different values, and at most {limit:,} fit. "
            "It should name a kind of action, such as allow or block."
        )
    return tuple(sorted(proposed.names[code] for code in seen))


def _test(
    errors: Ints,
    trials: Ints,
    forecast: Forecast,
    grid: ParameterGrid,
    target: RiskTarget,
    recipe: Recipe,
    level: Fraction,
) -> tuple[Tests, Fraction]:
    """The tests, and the level of the first."""
    risk = target.max_risk

    def passes(rows: Ints, at: Fraction) -> Bools:
        logs = tails.log_tails(errors[rows], trials[rows], risk)
        return tails.at_most(errors[rows], trials[rows], risk, at, logs)

    if recipe.procedure == "bonferroni":
        return procedures.bonferroni(grid.size, level, passes), level / grid.size
    if recipe.procedure == "holm":
        ascending = np.argsort(tails.log_tails(errors, trials, risk), kind="stable")
        return procedures.holm(ascending, level, passes), level / grid.size
    if recipe.name == "classic":
        orders = [sequences.by_predicted_p_value(forecast, np.arange(grid.size), target, level)]
    else:
        orders = sequences.wide_sequences(forecast, grid, target, level)
    level /= len(orders)
    return Tests.concatenate([procedures.fixed_sequence(o, level, passes) for o in orders]), level


def _choose(candidates: Candidates) -> int | None:
    """Most acts, then fewest errors, then grid order."""
    certified = np.flatnonzero(candidates.certified)
    ranking = np.lexsort((certified, candidates.errors[certified], -candidates.acts[certified]))
    return int(certified[ranking[0]]) if len(certified) else None
