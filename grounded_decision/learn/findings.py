"""What the learner notices about a history. explain/warnings.py has the words for each kind."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from grounded_decision.cases.table import UNKNOWN, Bools, History
from grounded_decision.learn.calibration import CalibrationResult
from grounded_decision.learn.run import Candidates
from grounded_decision.learn.tails import normal_quantile
from grounded_decision.policy.checks import conformal_p_value, is_usual

# With fewer right calibration cases than this, the history says little of an action by itself.
_FEW_SCORES = 10
# Scores outside [0, 1] that are rarer than this look like a scorer's error codes.
_STRAY_SHARE = 0.05


class Finding:
    def __init__(self, kind: str, **figures: Any) -> None:
        self.kind, self.figures = kind, figures

    def explain(self) -> str:
        """The warning that params keep."""
        from grounded_decision.explain.warnings import warning

        return warning(self.kind, self.figures)


def on_history(history: History, invalid: Bools) -> Iterator[Finding]:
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
    if invalid.any():
        yield Finding("invalid", invalid=np.count_nonzero(invalid), cases=count)
    scores = history.cases.column("label_score")
    stray = ((scores < 0) | (scores > 1)) & ~invalid
    if 0 < (strays := np.count_nonzero(stray)) <= _STRAY_SHARE * count:
        yield Finding("stray_scores", strays=strays, cases=count, example=scores[stray][0])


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
    candidates: Candidates,
    *,
    cases: int,
    risk_cases: int,
    needed: int,
    level: Fraction,
    sequence: bool,
) -> Iterator[Finding]:
    """Why nothing was certified. `needed` is the fewest trials that can pass at `level`."""
    risk, growth = candidates.max_risk, max(cases, 1) / max(risk_cases, 1)
    if risk_cases < needed:
        cases = math.ceil(needed * growth)
        yield Finding(
            "too_few_trials", risk=risk, needed=needed, risk_cases=risk_cases, cases=cases
        )
        return
    if sequence and len(candidates.tests.indices):
        first = candidates[int(candidates.tests.indices[0])]
        yield Finding(
            "first_failed", errors=first.errors, trials=first.trials, p_value=first.p_value
        )
    # By the normal approximation, the growth at which a candidate passes four times in five.
    rates = (candidates.errors + 0.5) / (candidates.trials + 1)
    hopeful = (rates < risk) & (candidates.acts > 0)
    if not hopeful.any():
        yield Finding("nothing_below_target", risk=risk)
        return
    spread = normal_quantile(level) * math.sqrt(risk * (1 - risk))
    rates, trials = rates[hopeful], candidates.trials[hopeful]
    wanted = ((spread + 0.84 * np.sqrt(rates * (1 - rates))) / (risk - rates)) ** 2
    factor = max(float((np.maximum(wanted, needed) / trials).min()), 1.5)
    yield Finding("too_little_evidence", risk=risk, cases=float(f"{factor * cases:.2g}"))
