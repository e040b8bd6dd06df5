"""What the checks see of each past case, for trying a setting by hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Bools, Floats
from grounded_decision.errors import UserError
from grounded_decision.gate import invalid_evidence, log_sizes
from grounded_decision.learn.historical import PastCases, as_history
from grounded_decision.policy import checks


@dataclass(frozen=True, slots=True)
class CaseArrays:
    """One entry for each case. NaN stands for absent."""

    evidence_strength: Floats
    entity_count: Floats
    link_density: Floats
    own_decision_line: Floats
    # NaN for invalid evidence, which no alpha lets through.
    conformal_p_value: Floats
    support: Floats
    wrong: Bools


def case_arrays(cases: PastCases, calibration: Mapping[str, Sequence[float]]) -> CaseArrays:
    """`calibration` holds the scores of each action, as `calibration_scores` of params does."""
    history = as_history(cases)
    score, n, degree, lambda_hat, p_hat, own_line, support = history.cases.evidence
    p_values = np.ones(len(history))
    for action, scores in calibration.items():
        rows = history.cases.actions.isin([action])
        higher = len(scores) - np.searchsorted(np.sort(scores), score[rows])
        p_values[rows] = checks.conformal_p_value(higher, len(scores))
    p_values[invalid_evidence(history.cases)] = np.nan
    with np.errstate(all="ignore"):
        strength = np.fmax(checks.evidence_strength(degree, lambda_hat), 0.0)
    wrong = history.action_was_correct != 1
    return CaseArrays(strength, n, p_hat, own_line, p_values, support, wrong)


def predicted_acts(
    arrays: CaseArrays,
    *,
    margin: float,
    prefactor: float,
    decision_line: float | None,
    alpha: float,
    minimum_support: float = 0.0,
) -> Bools:
    """Which cases pass all four checks at this setting."""
    line = arrays.own_decision_line if decision_line is None else decision_line
    with np.errstate(all="ignore"):
        log_n = log_sizes(arrays.entity_count)
        acts: Bools = checks.is_clear_of_line(arrays.link_density, line, log_n, prefactor)
    acts &= checks.is_strong(arrays.evidence_strength, margin)
    acts &= checks.is_usual(arrays.conformal_p_value, alpha)
    acts &= checks.is_supported(arrays.support, minimum_support, True)
    return acts


def decision_line_candidates(cases: PastCases, count: int = 5) -> tuple[float | None, ...]:
    """None, for each case's own line, then `count` quantiles of `p_hat` from 0.1 to 0.9."""
    if count < 0:
        raise UserError(f"count must not be negative, not {count}")
    p_hat = as_history(cases).cases.column("p_hat")
    p_hat = p_hat[(p_hat >= 0) & (p_hat <= 1)]
    if not len(p_hat):
        return (None,)
    quantiles = np.quantile(p_hat, np.linspace(0.1, 0.9, count)).tolist()
    return (None, *sorted({round(quantile, 4) for quantile in quantiles}))
