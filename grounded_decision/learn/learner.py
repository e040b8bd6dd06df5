"""Learn then Test on one segment's history: split, count, test, choose."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from grounded_decision.cases.schema import WEIGHT_RANGE
from grounded_decision.cases.table import UNKNOWN, Bools, History, Ints
from grounded_decision.gate import Gate
from grounded_decision.learn import findings, procedures, totals
from grounded_decision.learn.arrays import decision_line_candidates
from grounded_decision.learn.calibration import MAX_SCORES, calibrate
from grounded_decision.learn.fingerprint import dataset_fingerprint
from grounded_decision.learn.historical import PastCases, history_to_learn_from
from grounded_decision.learn.part_counts import Counts, count_parts
from grounded_decision.learn.procedures import Tests
from grounded_decision.learn.recency import Timeline, start_of_rise
from grounded_decision.learn.recipe import Recipe
from grounded_decision.learn.run import Candidates, LearningRun
from grounded_decision.learn.sequences import classic_sequence, wide_sequence
from grounded_decision.learn.split import Part, Split, check_seed, split_history
from grounded_decision.learn.statistics import log_of
from grounded_decision.learn.weighing import Weighing, weigh
from grounded_decision.policy.checks import MARGIN_CLOSED
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import (
    DATES_MS,
    LearnedParameters,
    LearningStatus,
    Period,
)
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import Procedure, RiskTarget
from grounded_decision.policy.weights import Weights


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
    rise_ms: int | None = None,
    weights: Weights | None = None,
) -> LearningRun:
    """With `prior`, those cases are the calibration part, and none of `history` is.

    `rise_ms` is when errors rose, if more cases than these have shown that. Of `weights`, only
    the field and a cap that was given are read.
    """
    seed, wide = check_seed(seed), recipe.name == "wide"
    weight_by = weights.by if weights else None
    split = split_history(history, recipe, seed, prior, weight_by)
    calibration = calibrate(split, pooled=wide, budget=score_budget)
    lines = _decision_lines(split, recipe.decision_lines)
    most_scores = max(map(len, calibration.scores.values()), default=0)
    grid = recipe.grid_for(split.history.cases, lines, most_scores)
    first_level = significance / (1 if recipe.procedure == "fixed_sequence" else grid.size)
    weighing = weigh(split, weights, target.max_risk, goal=-log_of(first_level))
    counts = count_parts(split, weighing, grid, calibration.scores, target, smooth=wide)
    tests = _test(counts, target, recipe, significance, may_be_stale=split.prior_cases > 0)
    risk, holdout = counts.risk, counts.holdout
    rates = risk.sizes.errors / np.where(risk.sizes.trials > 0, risk.sizes.trials, 1)
    candidates = Candidates(
        grid, target.max_risk, risk.acts, risk.errors, risk.trials, tests, risk.test, rates
    )
    chosen = _choose(candidates, np.flatnonzero(candidates.certified))
    scores, highest = calibration.scores, _highest_tested(split, weighing) if wide else {}
    if highest and chosen is not None:
        # An action with no tested outcome is as good as never seen.
        scores = {action: scores[action] for action in scores if action in highest}
    top = max(highest.values(), default=None)

    weights = weights and totals.weights_record(weights, split, weighing)
    learned = LearnedParameters(
        **_settings(chosen, counts, history, target, weights),
        calibration_scores=scores,
        known_actions=tuple(scores),
        scores_in_unit_interval=calibration.in_unit_interval,
        highest_score=top,
        highest_by_action={action: own for action, own in highest.items() if own != top} or None,
        target=target,
        grid=grid,
        procedure=recipe.procedure,
        recipe=recipe.name,
        seed=seed,
        significance=float(significance),
        prior_cases=split.prior_cases,
        split_sizes={
            "calibration": len(history) - risk.cases - holdout.cases,
            "risk": risk.cases,
            "holdout": holdout.cases,
        },
        configurations_tried=grid.size,
        configurations_certified=int(np.count_nonzero(tests.certified)),
        minimum_risk_cases_needed=risk.test.fewest_trials(first_level),
        dataset_fingerprint=dataset_fingerprint(history, weight_by),
        warnings=(),
        period=_period(history) if wide else None,
    )
    run = LearningRun(learned, candidates, float(first_level), chosen)
    found = list(findings.on_scores(history, split.invalid[: len(history)]))
    if chosen is None:
        found += findings.on_failure(run, history, recipe, first_level, backwards=bool(found))
    elif learned.period:
        run, rise = _for_the_end(run, history, split, weighing, counts, significance, rise_ms)
        found += rise
    if wide and run.learned.certified and len(run.learned.actions) > 1:
        learned, in_cases = totals.with_actions(
            run.learned, history, split, _acts(run.learned, history)
        )
        run = replace(run, learned=learned)
        found += findings.on_actions(in_cases, target)
    # Wide tries no alpha that is too fine for its scores.
    mildest = 0.0 if wide else min(filter(None, grid.conformal_alphas), default=0.0)
    found += findings.on_calibration(calibration, run.learned.conformal_alpha or mildest)
    found += findings.on_history(history, split.invalid[: len(history)], weight_by)
    warnings = tuple(finding.explain() for finding in found)
    return replace(run, learned=replace(run.learned, warnings=warnings))


def _settings(
    chosen: int | None,
    counts: Counts,
    history: History,
    target: RiskTarget,
    weights: Weights | None,
) -> dict[str, Any]:
    """The fields of the params that follow from the choice."""
    margin, prefactor, line, alpha, support = (
        (MARGIN_CLOSED, 0.0, None, 0.0, 0.0) if chosen is None else counts.grid.settings(chosen)
    )
    failed = chosen is None
    return {
        "status": LearningStatus.NO_SAFE_CONFIGURATION if failed else LearningStatus.CERTIFIED,
        "reconstruction_margin": margin,
        "operational_fk_prefactor": prefactor,
        "conformal_alpha": alpha,
        "decision_line": line,
        "minimum_support": support,
        "require_support": support > 0 and not np.isnan(history.cases.column("support")).any(),
        "risk_split": counts.risk.report(chosen, confidence=None),
        "holdout": counts.holdout.report(chosen, target.confidence),
        "weights": weights and totals.with_sums(weights, chosen, counts),
    }


def _highest_tested(split: Split, weighing: Weighing) -> dict[str, float]:
    """By action, the highest score in the risk part of a case that has an outcome."""
    cases = split.history.cases
    tested = (split.parts == Part.RISK) & ~(split.invalid | weighing.over_cap)
    tested &= split.history.action_was_correct != UNKNOWN
    highest = np.full(len(cases.actions.names), -np.inf)
    np.maximum.at(highest, cases.actions.codes[tested], cases.column("label_score")[tested])
    named = zip(cases.actions.names, highest.tolist(), strict=True)
    return {action: score for action, score in sorted(named) if score > -np.inf}


def _dated(history: History) -> Bools:
    return (history.timestamp_ms >= DATES_MS[0]) & (history.timestamp_ms <= DATES_MS[1])


def _period(history: History) -> Period | None:
    times = history.timestamp_ms[_dated(history)]
    if not len(times):
        return None
    return Period(int(times.min()), int(times.max()), undated_cases=len(history) - len(times))


def _acts(learned: LearnedParameters, history: History) -> Bools:
    acts: Bools = Gate(Policy.of(learned)).reasons(history.cases) == 0
    return acts


def _uncapped(learned: LearnedParameters) -> LearnedParameters:
    """Errors that grow in size also outgrow the cap, which hides much of their rise among acts."""
    return replace(
        learned, weights=learned.weights and replace(learned.weights, cap=WEIGHT_RANGE[1])
    )


def _for_the_end(
    run: LearningRun,
    history: History,
    split: Split,
    weighing: Weighing,
    counts: Counts,
    level: Fraction,
    rise_ms: int | None,
) -> tuple[LearningRun, list[findings.Finding]]:
    """If errors rose, choose again, among the certified settings that also pass since then."""
    learned, target, dated = run.learned, run.learned.target, _dated(history)

    def timeline(acts: Bools) -> Timeline:
        trials = dated if target.counts_holds else dated & acts
        sizes = weighing.sizes if weighing.prospects else None
        weights = None if sizes is None else sizes[: len(history)][trials] * weighing.cap
        wrong = split.wrong[: len(history)] & acts
        return Timeline(history.timestamp_ms[trials], wrong[trials], weights)

    watched = timeline(_acts(_uncapped(learned) if weighing.prospects else learned, history))
    run = replace(run, timeline=watched)
    since = start_of_rise(*watched) if rise_ms is None else rise_ms
    if since is None or learned.period is None:
        return run, []

    newest = dated & (history.timestamp_ms >= since)
    parts = np.full(len(split.parts), Part.CALIBRATION, np.int8)
    parts[np.flatnonzero(newest)] = Part.RISK
    scores = dict(learned.calibration_scores)
    recent = count_parts(
        replace(split, parts=parts), weighing, counts.grid, scores, target, smooth=False
    ).risk
    certified = np.flatnonzero(run.candidates.certified)
    chosen = _choose(run.candidates, certified[recent.test.passes(certified, level)])
    first = timeline(_acts(learned, history))
    period = replace(learned.period, rests_since_ms=since)
    settings = _settings(chosen, counts, history, target, learned.weights)
    learned = replace(learned, **settings, period=period)
    finding = findings.Finding(
        "rise_unmet" if chosen is None else "rise",
        since=since,
        cases=recent.cases,
        rate=first.rate(first.times_ms >= since),
        earlier_rate=first.rate(first.times_ms < since),
    )
    return replace(run, learned=learned, chosen=chosen), [finding]


def _decision_lines(split: Split, count: int) -> tuple[float | None, ...]:
    if not count:
        return (None,)
    return decision_line_candidates(split.history.take(split.parts == Part.CALIBRATION), count)


def _test(
    counts: Counts, target: RiskTarget, recipe: Recipe, level: Fraction, *, may_be_stale: bool
) -> Tests:
    test, size = counts.risk.test, counts.grid.size
    forecast, stretches = counts.forecast, []
    if recipe.procedure != "fixed_sequence":
        planned = np.arange(size)
    else:
        if recipe.name == "classic":
            stretches = [(classic_sequence(forecast, target, level), level)]
        else:
            stretches = wide_sequence(
                forecast, counts.grid, target, level, may_be_stale=may_be_stale
            )
        planned = np.array([row for rows, _ in stretches for row in rows.tolist()], np.int64)
    logs = np.zeros(size)
    logs[planned] = test.log_p_values(planned)

    def passes(rows: Ints, at: Fraction) -> Bools:
        return test.passes(rows, at, logs[rows])

    if recipe.procedure == "bonferroni":
        return procedures.bonferroni(size, level, passes)
    if recipe.procedure == "holm":
        return procedures.holm(np.argsort(logs, kind="stable"), level, passes)
    return procedures.fixed_sequence(stretches, passes)


def _choose(candidates: Candidates, among: Ints) -> int | None:
    """Most acts, then fewest errors, then grid order."""
    ranking = np.lexsort((among, candidates.errors[among], -candidates.acts[among]))
    return int(among[ranking[0]]) if len(among) else None
