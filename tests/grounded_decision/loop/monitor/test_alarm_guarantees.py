"""Quick versions of the experiments in benchmarks/monitor/."""

import numpy as np
import pytest

from tests.support.streams import Jump, cusum_threshold, days_to_alarm, delayed_stream, year_alarms


@pytest.mark.parametrize(("per_day", "years"), [(10**3, 250), (10**5, 30), (10**8, 30)])
def test_on_the_target_at_most_a_tenth_of_years_alarm(per_day, years):
    # The bound is tightest on small cohorts: there 20 years alarm, and 33 at twice the budget.
    rng = np.random.default_rng(per_day)
    assert sum(year_alarms(rng, per_day) for _ in range(years)) <= years / 10


def test_a_rate_a_little_above_the_target_alarms_within_the_year():
    assert year_alarms(np.random.default_rng(0), 1000, rate=0.056)


@pytest.mark.parametrize("rate", [0.075, 0.10, 0.15])
def test_detection_is_close_to_a_cusum_that_is_told_the_new_rate(rate):
    rng, per_day = np.random.default_rng(0), 10**5
    threshold = cusum_threshold(rng, rate, 3650 * per_day)
    jumps = [Jump.draw(rng, rate, healthy=5000, after=20_000) for _ in range(40)]
    ours = sum(jump.outcomes_to_alarm(rng, per_day) for jump in jumps)
    assert 1 < ours / sum(jump.outcomes_to_cusum_alarm(rate, threshold) for jump in jumps) <= 1.25


def test_a_healthy_stream_whose_errors_come_early_does_not_alarm():
    for seed in range(3):
        *_, last = delayed_stream(np.random.default_rng(seed), [0.04] * 45, 0, 6)
        assert (last.alarms, last.trials >= 500) == (0, True)


def test_late_errors_never_make_a_bad_stream_look_within_target():
    for seed in range(3):
        days = delayed_stream(np.random.default_rng(seed), [0.075] * 40, 6, 0)
        assert {day.risk_status for day in days} == {"insufficient_data", "above_target"}


def test_a_jump_alarms_before_its_first_cohort_settles():
    assert all(0 < days_to_alarm(np.random.default_rng(seed)) < 30 for seed in range(3))


def test_rings_alarm_a_healthy_stream_unless_cluster_size_allows_for_them():
    rng = np.random.default_rng(0)
    assert all(year_alarms(rng, 1000, ring=(10,)) for _ in range(5))
    assert year_alarms(rng, 1000, rate=0.075, ring=(10,), cluster_size=10)
    # 23 years alarm, and 44 at twice the budget.
    rng = np.random.default_rng(1000)
    assert sum(year_alarms(rng, 1000, ring=(10,), cluster_size=10) for _ in range(250)) <= 25
