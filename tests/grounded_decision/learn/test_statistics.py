import json
import math
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from grounded_decision.errors import UserError
from grounded_decision.learn import statistics, tails

REFERENCE = json.loads((Path(__file__).parents[2] / "fixtures/binomial-reference.json").read_text())


def brute_force(k, n, rate):
    hit, whole = Fraction(rate).as_integer_ratio()
    terms = (math.comb(n, j) * hit**j * (whole - hit) ** (n - j) for j in range(k + 1))
    return Fraction(sum(terms), whole**n)


def random_inputs(count, most_trials=150):
    rng = random.Random(0)
    for _ in range(count):
        n = rng.randint(0, most_trials)
        rate = rng.choice([rng.random(), rng.random() ** 8, 0.05, 0.5, 0.25, 1e-9, 1 - 2**-53])
        yield rng.choice([0, n, rng.randint(0, n), int(n * rate)]), n, rate


def beside(bound, direction):
    """The neighbouring number of 12 significant digits."""
    exponent = int(f"{bound * (1 + direction * 1e-14):.15e}".split("e")[1])
    return float(f"{bound + direction * 10.0 ** (exponent - 11):.11e}")


@pytest.mark.parametrize("vector", REFERENCE, ids=lambda v: "-".join(map(str, v.values())))
def test_reference_values_bit_for_bit(vector):
    arguments = {k: v for k, v in vector.items() if k not in ("function", "expected")}
    assert repr(getattr(statistics, vector["function"])(**arguments)) == repr(vector["expected"])


def test_tails_are_rounded_from_their_exact_values():
    for k, n, rate in random_inputs(400):
        exact = brute_force(k, n, rate)
        assert statistics.binomial_cdf(k, n, rate) == float(exact)
        p_value = statistics.p_value_risk_below(k, n, rate)
        assert math.nextafter(p_value, -1) < exact <= p_value


def test_a_level_is_compared_with_the_exact_tail():
    for k, n, rate in random_inputs(150):
        exact = brute_force(k, n, rate)
        counts = np.array([k]), np.array([n])
        for level, expected in ((exact, True), (exact * (1 - Fraction(1, 10**60)), False)):
            assert statistics.tail_at_most(k, n, rate, level) == expected
            assert tails.at_most(*counts, rate, level).tolist() == [expected]


@pytest.mark.parametrize("confidence", [0.95, 0.5, 0.01, 1 - 1e-12])
def test_bounds_are_the_tightest_valid_numbers_of_twelve_digits(confidence):
    level = 1 - Fraction(confidence)
    for k, n, _ in random_inputs(80, most_trials=60):
        upper = statistics.upper_confidence_bound(k, n, confidence)
        lower = statistics.lower_confidence_bound(k, n, confidence)
        assert (upper, lower) == (float(f"{upper:.11e}"), float(f"{lower:.11e}"))
        if k < n:
            assert brute_force(k, n, upper) <= level < brute_force(k, n, beside(upper, -1))
        if k > 0:
            assert 1 - brute_force(k - 1, n, lower) <= level
            assert 1 - brute_force(k - 1, n, beside(lower, 1)) > level


def test_minimum_trials_is_the_least_that_suffices():
    rng = random.Random(1)
    for _ in range(100):
        risk, level, count = rng.uniform(0.02, 0.99), rng.random(), rng.randint(1, 2_000)
        least = statistics.minimum_trials_to_certify(risk, level, count)
        miss = 1 - Fraction(risk)
        assert miss**least <= Fraction(level) / count < miss ** (least - 1)
    assert statistics.minimum_trials_to_certify(1e-9, 0.05) == 2_995_732_273


def test_edges():
    assert [statistics.binomial_cdf(k, 5, 0.3) for k in (-1, 5, 6)] == [0, 1, 1]
    assert [statistics.binomial_cdf(0, 5, rate) for rate in (0, 1)] == [1, 0]
    assert statistics.binomial_cdf(0, 10**7, 0.5) == 0
    assert statistics.p_value_risk_below(500_000, 1_000_001, 0.5) == 0.5
    assert statistics.p_value_risk_below(np.int64(1), np.int32(3), np.float32(0.5)) == 0.5


@pytest.mark.parametrize("trials", [40, 5_000, 10**7])
@pytest.mark.parametrize("rate", [1e-4, 0.05, 0.9])
def test_float_tails_lie_well_within_their_tolerance(trials, rate):
    spread = max(math.sqrt(trials * rate * (1 - rate)), 1)
    errors = (trials * rate + spread * np.array([-8, -2, 0, 1, 6])).clip(0, trials).astype(int)
    exact = np.log([statistics.binomial_cdf(k, trials, rate) for k in errors])
    found = tails.log_tails(errors, np.full(5, trials), rate)
    assert np.abs(found - exact).max() < tails.tolerance(trials) / 100


@pytest.mark.parametrize(
    ("arguments", "named"),
    [((3, 2, 0.5), "errors"), ((-1, 2, 0.5), "errors"), ((1, 2, math.nan), "between 0 and 1")],
)
@pytest.mark.parametrize(
    "function", ["p_value_risk_below", "upper_confidence_bound", "lower_confidence_bound"]
)
def test_impossible_inputs_are_refused(function, arguments, named):
    with pytest.raises(UserError, match=named):
        getattr(statistics, function)(*arguments)


@pytest.mark.parametrize("power", [40, 100, 1000, 1074])
def test_the_trials_needed_for_a_vanishing_risk(power):
    # ln 2 is the sum of 1 / (k 2^k), and -ln(1 - r) is the sum of r^k / k.
    log_two = sum(Fraction(1, k << k) for k in range(1, 1_200))
    each = sum(Fraction(1, k << (k * power)) for k in range(1, 5))
    assert statistics.minimum_trials_to_certify(2.0**-power, 0.5) == math.ceil(log_two / each)


@pytest.mark.parametrize(("excess", "trials"), [(-1, 31), (0, 30), (1, 30)])
def test_the_trials_needed_at_a_tie_and_beside_it(excess, trials):
    level = Fraction(3, 4) ** 30 + Fraction(excess, 10**200)
    assert statistics.minimum_trials_to_certify(0.25, level) == trials
