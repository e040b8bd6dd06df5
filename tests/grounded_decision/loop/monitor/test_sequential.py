import math

import numpy as np
import pytest

from grounded_decision.loop.monitor.sequential import AT_TARGET, RHO, CohortTrials, SequentialTest


def by_the_formula(rate, cohort, errors, trials, every_ms):
    """log R at the end, and whether the rate was ever rejected."""
    log_r, last, rejected = np.full(len(RHO), -np.inf), 0, False
    for time, e, n in zip(cohort, errors, trials, strict=True):
        if n:
            weight, last = min(time - last, every_ms / 100) / every_ms, time
            log_r = np.logaddexp(log_r, math.log(weight))
            log_r += e * np.log(RHO) - n * np.log1p(rate * (RHO - 1))
            rejected |= np.logaddexp.reduce(log_r) >= math.log(len(RHO))
    return log_r, rejected


@pytest.mark.parametrize("seed", range(4))
def test_it_matches_the_recursion_however_the_cohorts_are_split(seed):
    rng, every_ms = np.random.default_rng(seed), 10**6
    cohort = rng.choice([1, 10, 10**5], 700, p=[0.5, 0.49, 0.01]).cumsum()
    trials = rng.poisson(1.5 * 8**seed, 700)
    errors = rng.binomial(trials, np.where(np.arange(700) // 100 == 3, 0.12, 0.04))
    test = SequentialTest(0.05)
    expected = [by_the_formula(rate, cohort, errors, trials, every_ms) for rate in test.rates]
    highest = sum(rejected for _, rejected in expected) - 1
    assert 0 < highest < len(test.rates) - 1

    whole = CohortTrials.of(cohort, errors / 1, trials / 1, 0, every_ms, 1)
    for guess in (-1, AT_TARGET, len(test.rates) - 1):
        assert test.highest_rejected(test.start(), whole, guess) == highest

    head = CohortTrials.of(cohort[:90], errors[:90] / 1, trials[:90] / 1, 0, every_ms, 1)
    tail = CohortTrials.of(cohort[90:], errors[90:] / 1, trials[90:] / 1, head.last_ms, every_ms, 1)
    log_r = test.advance(test.advance(test.start(), head), tail)
    np.testing.assert_allclose(log_r, [state for state, _ in expected], rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("max_risk", [1e-6, 0.05, 0.1, 0.9])
def test_the_grid_holds_the_target_exactly_and_stays_below_one(max_risk):
    rates = SequentialTest(max_risk).rates
    assert rates[AT_TARGET] == max_risk
    assert (np.diff([0, *rates, 1]) > 0).all()
