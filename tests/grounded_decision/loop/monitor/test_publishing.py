"""A change of params excuses old errors from the alarm only after they have raised one."""

import pytest

from grounded_decision.loop.records.control import Rollback
from grounded_decision.loop.records.settings import DAY_MS
from tests.support.control_log import policy
from tests.support.streams import Watched


def errors_after(change, first=None):
    """40% of the first params' acts turn out wrong, but only after the change."""
    watched = Watched(first or policy(), outcome_window_ms=90 * DAY_MS)
    cohort, activation = watched.cohorts(10), watched.control.activation
    last = len(watched.control.segments) - 1
    assert not watched.report(cohort, missing=100, segment=last)
    change(watched.log)
    assert not watched.monitor.step(watched.control, watched.log.now_ms)
    late = {"activation": activation, "segment": last, "wrong": 40, "missing": 60}
    return watched, watched.report(cohort, **late), lambda: watched.report(cohort, **late)


def publish_and_roll_back(log):
    log.publish(policy(acts_below=0.4))
    log.operator(Rollback)


@pytest.mark.parametrize(
    "change", [lambda log: log.publish(policy(acts_below=0.4)), publish_and_roll_back]
)
def test_errors_that_come_after_the_next_params_raise_the_alarm_once(change):
    watched, (alarm,), report_again = errors_after(change)
    watched.log.append(alarm)
    watched.log.publish(policy(acts_below=0.3))
    assert (watched.segment.alarm_at_ms, report_again()) == (None, [])


@pytest.mark.parametrize("segments", [("at", "de", "fr"), ("fr",), ("fr", "it")])
def test_a_segment_keeps_its_errors_when_others_come_and_go(segments):
    def change(log):
        log.publish(policy(*segments, acts_below=0.4))

    _, alarms, _ = errors_after(change, first=policy("de", "fr"))
    assert [alarm.segment for alarm in alarms] == ["fr"]


def test_settled_evidence_goes_with_its_segment_to_a_new_owner():
    watched = Watched(policy("de", "fr"))
    watched.settle(segment=1, right=980, wrong=20)
    snapshot = watched.monitor.snapshot()
    watched.log.publish(policy("at", "de", "fr", acts_below=0.4))
    watched.monitor = type(watched.monitor)(1, snapshot)
    assert [segment.trials for segment in watched.status.segments] == [0, 0, 1000]


def test_a_publish_of_format_1_excuses_them_as_it_did_when_it_was_written():
    watched, alarms, _ = errors_after(lambda log: log.publish(policy(acts_below=0.4), format=1))
    assert (alarms, watched.control.segments[""].restart) == ([], 2)
