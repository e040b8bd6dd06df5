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
