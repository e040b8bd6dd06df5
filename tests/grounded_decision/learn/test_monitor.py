import pytest

from grounded_decision.errors import UserError
from grounded_decision.learn import RiskMonitor, RiskTarget


def monitor_after(wrong, right, target=RiskTarget(0.05)):  # noqa: B008
    monitor = RiskMonitor(target)
    for correct in [False] * wrong + [True] * right:
        monitor.record(acted=True, action_was_correct=correct)
    return monitor


@pytest.mark.parametrize(
    ("wrong", "right", "status"),
    [
        (0, 0, "insufficient_data"),
        (0, 58, "insufficient_data"),
        (0, 59, "within_target"),
        (3, 0, "above_target"),
        (16, 484, "within_target"),
        (17, 483, "uncertain"),
        (33, 467, "uncertain"),
        (34, 466, "above_target"),
        (200, 500, "within_target"),
    ],
)
def test_status_follows_the_bounds_of_the_last_500(wrong, right, status):
    assert monitor_after(wrong, right).status() == status


@pytest.mark.parametrize(
    ("measure", "trials"), [("error_rate_among_acts", 1), ("false_act_rate", 2)]
)
def test_a_hold_is_never_an_error_and_a_trial_only_for_the_false_act_rate(measure, trials):
    monitor = monitor_after(1, 0, RiskTarget(0.05, measure=measure))
    monitor.record(acted=False, action_was_correct=False)
    assert (monitor.errors, monitor.trials) == (1, trials)
    assert monitor.lower_bound < 1 / trials <= monitor.upper_bound


@pytest.mark.parametrize("outcome", ["false", None])
def test_an_outcome_that_is_not_a_truth_value_is_refused(outcome):
    with pytest.raises(UserError, match="action_was_correct"):
        monitor_after(0, 0).record(acted=True, action_was_correct=outcome)


def test_a_cohort_leaves_the_window_only_as_a_whole():
    monitor = monitor_after(9, 0)
    monitor.record_cohorts([(30, 300), (2, 150)])
    assert (monitor.errors, monitor.trials) == (41, 459)
    monitor.record_cohorts([(1, 300)])
    assert (monitor.errors, monitor.trials) == (33, 750)
    monitor.record_cohorts([(0, 50)])
    assert (monitor.errors, monitor.trials, monitor.status()) == (3, 500, "within_target")


@pytest.mark.parametrize("cohorts", [[(3, 2)], [(-1, 2)], [(0.5, 2)], [1, 2], [(1, 2, 3)]])
def test_impossible_cohorts_are_refused(cohorts):
    with pytest.raises(UserError, match="cohort"):
        monitor_after(0, 0).record_cohorts(cohorts)


def test_a_long_window_of_single_outcomes_stays_exact_between_looks():
    monitor = RiskMonitor(RiskTarget(0.05), window=1999)
    for number in range(1, 5001):
        monitor.record(acted=True, action_was_correct=number % 10 != 0)
        if number % 7 == 0:
            assert monitor.trials == min(number, 1999)
    assert monitor.errors == 200
