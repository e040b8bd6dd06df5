import pytest

from grounded_decision.errors import UserError
from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS, Settings


@pytest.mark.parametrize(
    ("window_ms", "cohort_ms"), [(2000, 1000), (DAY_MS, 86_400), (60 * DAY_MS, HOUR_MS)]
)
def test_a_cohort_is_a_thousandth_of_the_window_within_limits(window_ms, cohort_ms):
    assert Settings(outcome_window_ms=window_ms).cohort_ms == cohort_ms


@pytest.mark.parametrize(
    ("values", "option"),
    [
        ({"outcome_window_ms": 0}, "--outcome-window"),
        ({"max_risk": 5}, "--max-risk"),
        ({"max_risk": float("nan")}, "--max-risk"),
        ({"confidence": 1}, "--confidence"),
        ({"audit_rate": 0}, "--audit-rate"),
        ({"silence_means_correct": ("allow", "")}, "--silence-means-correct"),
        ({"false_alarm_every_ms": 0}, "--false-alarm-every"),
        ({"window": 0}, "--window"),
        ({"cluster_size": 0}, "--cluster-size"),
        ({"on_alarm": "Hold"}, "--on-alarm"),
        ({"relearn": False, "relearn_every_ms": DAY_MS}, "--relearn-every"),
    ],
)
def test_a_bad_value_is_refused_by_its_option(values, option):
    with pytest.raises(UserError, match=option):
        Settings(**({"outcome_window_ms": DAY_MS} | values))
