import math

import numpy as np
import pytest

from grounded_decision.errors import UserError
from grounded_decision.learn import learn_then_test, p_value_risk_below
from tests.support.populations import most_misses_expected


def with_errors(*counts, cases=200):
    return np.arange(cases)[:, None] < np.array(counts)


def test_p_values_follow_their_formulas():
    losses = np.tile([0.0, 0.0625, 0.5], (100, 1))
    hoeffding = learn_then_test(losses, 0.2, bound="hoeffding").p_values
    assert hoeffding == pytest.approx([math.exp(-8), math.exp(-200 * 0.1375**2), 1])
    assert learn_then_test(losses, 0.2).p_values == pytest.approx(
        [0.8**100, min(math.e * p_value_risk_below(7, 100, 0.2), 0.000505), 1], rel=0.01
    )
    p_values, certified = learn_then_test(with_errors(3, 40), 0.1)
    assert p_values.tolist() == [p_value_risk_below(errors, 200, 0.1) for errors in (3, 40)]
    assert certified.tolist() == [0]


@pytest.mark.parametrize(
    ("procedure", "certified"),
    [("bonferroni", [1, 2, 4]), ("holm", [0, 1, 2, 4]), ("fixed_sequence", [0, 1, 2])],
)
def test_procedures_differ_as_they_should(procedure, certified):
    # The p-values are 0.017, 0.008, nearly 0, 0.56 and nearly 0.
    test = learn_then_test(with_errors(11, 10, 0, 20, 1), 0.1, procedure=procedure)
    assert test.certified.tolist() == certified


@pytest.mark.parametrize("bound", ["hoeffding", "hoeffding_bentkus", "binomial"])
@pytest.mark.parametrize("procedure", ["bonferroni", "holm", "fixed_sequence"])
def test_with_nothing_safe_little_is_certified(bound, procedure):
    rng = np.random.default_rng(0)
    tests = [
        learn_then_test(rng.random((200, 10)) < 0.301, 0.3, 0.8, bound=bound, procedure=procedure)
        for _ in range(200)
    ]
    assert sum(len(test.certified) > 0 for test in tests) <= most_misses_expected(200, 0.2)


@pytest.mark.parametrize("bound", ["hoeffding", "hoeffding_bentkus", "binomial"])
def test_no_cases_certify_nothing(bound):
    p_values, certified = learn_then_test(np.zeros((0, 2)), 0.1, bound=bound)
    assert (p_values.tolist(), certified.tolist()) == ([1, 1], [])


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        ([[0.5, math.nan]], {}, "NaN"),
        ([[0, 2]], {}, r"\[0, 1\]"),
        ([0, 1], {}, "cases by settings"),
        ([[0], [0, 1]], {}, "same length"),
        ([[0.5]], {"bound": "binomial"}, "0 or 1"),
        ([[0.5]], {"bound": "normal"}, "bound must be"),
    ],
)
def test_bad_losses_are_refused(losses, options, message):
    with pytest.raises(UserError, match=message):
        learn_then_test(losses, 0.1, **options)
