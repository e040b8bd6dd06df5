"""What the learner notices about a history. explain/warnings.py has the words for each kind."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from grounded_decision.cases.table import NO_TIME, UNKNOWN, Bools, History
from grounded_decision.learn.calibration import CalibrationResult
from grounded_decision.learn.rate_tests import BinomialTest
from grounded_decision.learn.recipe import Recipe
from grounded_decision.learn.run import LearningRun
from grounded_decision.learn.tails import at_most
from grounded_decision.policy.checks import conformal_p_value, is_usual, is_weight
from grounded_decision.policy.target import RiskTarget

# With fewer right calibration cases than this, the history says little of an action by itself.
_FEW_SCORES = 10
# Scores outside [0, 1] that are rarer than this look like a scorer's error codes.
_STRAY_SHARE = 0.05
# By this many standard errors low scores must err more than high ones, to be called backwards.
_BACKWARDS_ODDS = 3.5
# The default cap is a few times the typical weight. One this many times it wastes the history.
_LOOSE_CAP = 10


class Finding:
    def __init__(self, kind: str, **figures: Any) -> None:
        self.kind, self.figures = kind, figures

    def explain(self) -> str:
        """The warning that params keep."""
        from grounded_decision.explain.warnings import warning

        return warning(self.kind, self.figures)


def on_history(history: History, invalid: Bools, weight_by: str | None) -> Iterator[Finding]:
    count = len(history)
    unlabelled = history.action_was_correct == UNKNOWN
    acted, blank = history.was_acted_on[~unlabelled], history.was_acted_on[unlabelled]
    if (history.was_acted_on == UNKNOWN).all():
        yield Finding("acted_unknown")
    elif (acted == 1).any() and not (acted == 0).any():
        yield Finding("acted_only")
    if len(blank):
        if held := np.count_nonzero(blank == 0):
            kind = "unlabelled_holds" if held == len(blank) else "unlabelled_both"
        else:
            kind = "unlabelled_acts" if (blank == 1).all() else "unlabelled"
        yield Finding(kind, missing=len(blank), held=held, cases=count)
    if 0 < (undated := np.count_nonzero(history.timestamp_ms == NO_TIME)) < count:
        yield Finding("undated", undated=undated, cases=count)
    weightless = np.count_nonzero(~is_weight(history.cases.weights(weight_by))) if weight_by else 0
    if others := np.count_nonzero(invalid) - weightless:
        yield Finding("invalid", invalid=others, cases=count)
    if weightless:
        yield Finding("invalid_weights", invalid=weightless, cases=count, field=weight_by)
    scores = history.cases.column("label_score")
    stray = ((scores < 0) | (scores > 1)) & ~invalid
    if 0 < (strays := np.count_nonzero(stray)) <= _STRAY_SHARE * count:
        yield Finding("stray_scores", strays=strays, cases=count, example=scores[stray][0])


def on_silence(history: History, action: str) -> Iterator[Finding]:
    """Whether an action with a target of its own gets no outcomes once it is taken."""
    labelled, acted = history.action_was_correct != UNKNOWN, history.was_acted_on == 1
    if not labelled.any() or (acted.any() and not labelled[acted].any()):
        yield Finding("silent_action", actions=[action])


def on_scores(history: History, invalid: Bools) -> Iterator[Finding]:
    """Whether the score is confidence, where doubt is expected."""
    usable = ~invalid & (history.action_was_correct != UNKNOWN)
    scores = history.cases.column("label_score")[usable]
    wrong = history.action_was_correct[usable] == 0
    if wrong.all() or not wrong.any():
        return
    middle = np.median(scores[:: len(scores) // 10_000 + 1])
    low = scores < middle if scores.min() < middle else scores <= middle
    lows, errors, count = np.count_nonzero(low), np.count_nonzero(wrong), len(wrong)
    low_errors, share = np.count_nonzero(wrong & low), lows / count
    spread = math.sqrt(errors * (1 - errors / count) * share * (1 - share))
    if low_errors - 0.5 - errors * share > _BACKWARDS_ODDS * spread:
        high_rate = (errors - low_errors) / (count - lows)
        kind = "backwards_probability" if history.classifier_actions else "backwards"
        yield Finding(kind, low_rate=low_errors / lows, high_rate=high_rate)


def on_actions(by_action: Mapping[str, tuple[int, int]], target: RiskTarget) -> Iterator[Finding]:
    """The actions whose own rate is above the target by more than chance."""
    if by_action and not target.counts_holds:
        acts, errors = np.array(list(by_action.values())).T
        above = at_most(acts - errors, acts, 1 - target.max_risk, target.significance / len(acts))
        if actions := [action for action, bad in zip(by_action, above, strict=True) if bad]:
            yield Finding("actions_above_target", actions=actions, risk=target.max_risk)


def on_calibration(calibration: CalibrationResult, alpha: float) -> Iterator[Finding]:
    kept = {action: len(scores) for action, scores in calibration.scores.items()}
    if none := [action for action, count in kept.items() if not count]:
        yield Finding("no_scores", actions=none)
    few = [a for a, n in kept.items() if n and alpha and is_usual(conformal_p_value(0, n), alpha)]
    if few:
        yield Finding("few_scores", actions=few, alpha=alpha, needed=math.ceil(1 / alpha) - 1)
    rare = [action for action, count in calibration.right_cases.items() if count < _FEW_SCORES]
    if calibration.pooled and len(kept) > 1 and rare and not (none or few):
        yield Finding("rare_actions", actions=rare)


def on_failure(
    run: LearningRun, history: History, recipe: Recipe, level: Fraction, *, backwards: bool
) -> Iterator[Finding]:
    """Why nothing was certified. A score that is `backwards` is reason enough."""
    learned, candidates, cases = run.learned, run.candidates, len(history)
    risk, needed = candidates.max_risk, learned.minimum_risk_cases_needed
    test, weights = candidates.test, learned.weights
    if weights and weights.cap_was_given:
        over, typical = weights.over_cap[0], weights.typical or 0.0
        if over > cases / 2:
            yield Finding("cap_too_low", cap=weights.cap, over=over, cases=cases)
            return
        if learned.weight_cap > _LOOSE_CAP * typical:
            yield Finding("cap_too_high", cap=weights.cap, typical=typical)
    if (tested := learned.risk_split.cases) < needed:
        fewest = recipe.fewest_cases(needed, graph=recipe.tries_graph(history.cases))
        fewest = needed if learned.prior_cases else fewest
        if isinstance(test, BinomialTest):
            yield Finding(
                "too_few_trials",
                risk=risk,
                needed=needed,
                tested=tested,
                fewest=fewest,
                cases=cases,
            )
        else:
            about = float(f"{max(fewest, 1.1 * cases):.2g}")
            yield Finding("too_little_weight", risk=risk, about=about, cases=cases)
    if tested < needed or backwards:
        return
    single_start = (recipe.name, recipe.procedure) == ("classic", "fixed_sequence")
    if single_start and len(candidates.tests.indices):
        first = candidates[int(candidates.tests.indices[0])]
        yield Finding(
            "first_failed", errors=first.errors, trials=first.trials, p_value=first.p_value
        )
    # By the normal approximation, the growth at which a candidate passes four times in five.
    rates = (test.errors + 0.5) / (test.trials + 1)
    hopeful = (rates < risk) & (candidates.acts > 0) & (test.trials > 0)
    if not hopeful.any():
        yield Finding("nothing_below_target", risk=risk)
        return
    spread = test.odds_needed(level) * math.sqrt(risk * (1 - risk))
    rates, trials = rates[hopeful], test.trials[hopeful]
    wanted = ((spread + 0.84 * np.sqrt(rates * (1 - rates))) / (risk - rates)) ** 2
    factors = np.maximum(wanted / trials, needed / candidates.trials[hopeful])
    factor = max(float(factors.min()), 1.5)
    yield Finding("too_little_evidence", risk=risk, cases=float(f"{factor * cases:.2g}"))
