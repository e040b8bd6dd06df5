"""Learn then Test for any loss in [0, 1]."""

import math
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.errors import UserError
from grounded_decision.learn import procedures, tails
from grounded_decision.learn.statistics import p_value_risk_below
from grounded_decision.policy.target import Procedure, RiskTarget, check_choice, check_procedure

Bound = Literal["hoeffding", "hoeffding_bentkus", "binomial"]


class LossTest(NamedTuple):
    # One for each setting.
    p_values: Floats
    # The columns of the certified settings, ascending.
    certified: Ints


def learn_then_test(
    losses: ArrayLike,
    max_risk: float,
    confidence: float = 0.95,
    *,
    bound: Bound | None = None,
    procedure: Procedure = "holm",
) -> LossTest:
    """The settings whose expected loss is at most `max_risk`, all at once with `confidence`.

    `losses` has a row for each independent case and a column for each setting. The default `bound`
    is the exact binomial for an array of booleans or integers, else Hoeffding-Bentkus. Under
    "fixed_sequence" the columns are tested from the left, in an order that must have been chosen
    without seeing these losses.
    """
    target = RiskTarget(max_risk, confidence)
    check_procedure(procedure)
    try:
        matrix = np.asarray(losses)
    except ValueError:
        raise UserError("every row of losses must have the same length") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
        raise UserError("losses must be a matrix of numbers, cases by settings")
    if matrix.size and not 0 <= matrix.min() <= matrix.max() <= 1:
        raise UserError("every loss must lie in [0, 1], and none be NaN")
    # By type: a test picked because the values happen to be all 0 or 1 would not be valid.
    bound = bound or ("hoeffding_bentkus" if matrix.dtype.kind == "f" else "binomial")
    check_choice("bound", bound, get_args(Bound))
    if bound == "binomial" and matrix.dtype.kind == "f" and (matrix != matrix.round()).any():
        raise UserError("the binomial bound needs losses of 0 or 1: use hoeffding_bentkus")

    cases, count = matrix.shape
    totals = matrix.sum(axis=0, dtype=np.float64)
    errors, trials = np.ceil(totals).astype(np.int64), np.full(count, cases)
    p_values = _p_values(bound, totals, errors, cases, target.max_risk)

    def passes(columns: Ints, level: Fraction) -> Bools:
        if bound == "binomial":
            return tails.at_most(errors[columns], trials[columns], target.max_risk, level)
        nearest = float(level)
        return p_values[columns] <= (math.nextafter(nearest, 0) if nearest > level else nearest)

    if procedure == "bonferroni":
        tests = procedures.bonferroni(count, target.significance, passes)
    elif procedure == "holm":
        tests = procedures.holm(np.argsort(p_values, kind="stable"), target.significance, passes)
    else:
        tests = procedures.fixed_sequence([(np.arange(count), target.significance)], passes)
    return LossTest(p_values, np.sort(tests.indices[tests.certified]))


def _p_values(bound: Bound, totals: Floats, errors: Ints, cases: int, risk: float) -> Floats:
    mean = np.minimum(totals / max(cases, 1), risk)
    if bound == "hoeffding":
        return np.exp(-2 * cases * (risk - mean) ** 2)
    binomial = np.array([p_value_risk_below(count, cases, risk) for count in errors.tolist()])
    if bound == "binomial":
        return binomial
    # Bates, Angelopoulos, Lei, Malik and Jordan's bound, as Learn then Test states it.
    divergence = mean * np.log(np.where(mean > 0, mean, risk) / risk)
    divergence += (1 - mean) * (np.log1p(-mean) - np.log1p(-risk))
    p_values: Floats = np.minimum(np.exp(-cases * np.maximum(divergence, 0)), math.e * binomial)
    return p_values
