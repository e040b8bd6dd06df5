"""Late, missing and revised outcomes, through the real decider, join and monitor."""

from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.cases.table import strings
from grounded_decision.explain.status import explained
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.join import Join, MemoryStore
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.ledger import Life, Outcomes, Watermark, cohort_of
from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS
from tests.support.control_log import ControlLog, policy
from tests.support.episodes import scored_cases


class Loop:
    def __init__(self, **settings):
        self.log, self.monitor = ControlLog(policy(), **settings), Monitor(1)
        self.join, self.decided = Join(MemoryStore()), 0
        self.settings = self.log.state.settings

    def write(self, *entries):
        self.join.apply(enumerate(entries, self.join.offset), self.join.offset + len(entries))

    def decide(self, count):
        names = [f"pay-{self.decided + number}" for number in range(count)]
        cases = replace(scored_cases(np.zeros(count)), case_ids=strings(names))
        entries = Decider(self.log.state).decide(cases, self.log.now_ms).entries
        self.write(entries)
        self.decided += count
        return entries.case_ids

    def report(self, case_ids, correct):
        now_ms = self.log.now_ms
        self.write(
            Outcomes.of(
                case_ids,
                {},
                correct=correct,
                timestamp=now_ms,
                cohort=cohort_of(now_ms, self.settings.cohort_ms),
            )
        )

    def wait(self, hours, heartbeat=True):
        now_ms = self.log.now_ms = self.log.now_ms + hours * HOUR_MS
        rule = (now_ms, DAY_MS, self.settings.cohort_ms)
        self.write(*[Life(now_ms, now_ms, heartbeat=True)] * heartbeat)
        self.write(*(Watermark(source, [0], 1, *rule) for source in ("evidence", "outcomes")))
        report = self.join.report()
        self.join.published(report)
        self.monitor.update(0, report.counts, report.progress, report.slices)
        for record in self.monitor.step(self.log.state, now_ms):
            self.log.append(record)
        return explained(self.monitor.status(self.log.state, now_ms), self.log.state)


def test_a_dead_feed_settles_nothing_and_its_backlog_counts_when_it_returns():
    loop = Loop(silence_means_correct=("allow",))
    loop.decide(1000)
    assert loop.wait(25).risk_status == "within_target"
    unreported = loop.decide(1000)
    status = loop.wait(72, heartbeat=False)
    assert (status.risk_status, status.pending_cases) == ("insufficient_data", 1000)
    assert (status.feed_silence_ms, "without a heartbeat" in status.notes[0]) == (3 * DAY_MS, True)
    loop.report(unreported[:200], correct=False)
    status = loop.wait(0)
    assert (status.risk_status, status.errors, status.late_outcomes) == ("above_target", 200, 0)


def test_with_half_the_outcomes_missing_a_true_9_percent_alarms_once_cohorts_settle():
    loop = Loop()
    loop.report(loop.decide(6000)[:3000], correct=np.arange(3000) % 100 >= 9)
    assert loop.wait(23).alarms == 0
    status = loop.wait(2)
    assert (status.alarms, status.label_coverage) == (1, 0.5)


def test_an_outcome_after_its_cohort_settled_is_late_and_visible():
    loop = Loop()
    case_ids = loop.decide(100)
    loop.wait(25)
    loop.report(case_ids, correct=False)
    status = loop.wait(1)
    assert (status.late_outcomes, status.errors, status.alarms) == (100, 0, 0)
    assert "Lengthen --outcome-window" in status.notes[0]


def test_errors_of_the_old_params_count_but_do_not_alarm_the_new():
    loop = Loop()
    case_ids = loop.decide(1000)
    loop.report(case_ids[:300], correct=False)
    assert loop.wait(1).alarms == 1
    loop.log.publish(policy(acts_below=0.3))
    loop.report(case_ids[300:], correct=False)
    loop.report(loop.decide(1000), correct=True)
    status = loop.wait(25)
    assert (status.errors, status.alarms, status.risk_status) == (1000, 1, "within_target")


def test_errors_that_are_withdrawn_in_time_do_not_alarm_where_they_may_reverse():
    loop = Loop(errors_may_reverse=True)
    case_ids = loop.decide(1000)
    loop.report(case_ids, correct=False)
    assert loop.wait(1).errors == 1000
    loop.report(case_ids, correct=True)
    status = loop.wait(25)
    assert (status.errors, status.outcomes, status.alarms) == (0, 1000, 0)


def test_missing_outcomes_give_a_range_and_never_within_target():
    loop = Loop()
    ids = loop.decide(1000)
    loop.report(ids[:919], correct=True)
    loop.report(ids[919:951], correct=False)
    (segment,) = loop.wait(25).segments
    assert (segment.risk_status, segment.error_rate_range) == ("uncertain", (0.032, 0.081))
    assert "anywhere from 3.2% to 8.1%" in segment.notes[0]


@pytest.mark.parametrize("days_late", [1, 3])
def test_errors_that_come_too_late_to_count_keep_silence_from_reading_as_within_target(days_late):
    """A day late, they find their settled case. Three days late, it has been forgotten."""
    loop, days = Loop(silence_means_correct=("allow",)), []

    def day(errors):
        days.append(loop.decide(1000)[:errors])
        loop.wait(25)
        if len(days) >= days_late:
            loop.report(days[-days_late], correct=False)
            loop.report(days[-days_late], correct=False)
        return loop.wait(0).segments[0]

    segment = [day(errors=80) for _ in range(6)][-1]
    assert (segment.risk_status, segment.observed) == ("uncertain", 0)
    assert segment.error_rate_range == pytest.approx((0, 0.08))
    assert "came late or found no case are 8% of recent acts" in segment.notes[0]
    assert [day(errors=5) for _ in range(6)][-1].risk_status == "within_target"


def test_errors_already_reported_in_open_cohorts_keep_it_from_within_target():
    loop = Loop()
    loop.report(loop.decide(1000), correct=True)
    assert loop.wait(25).risk_status == "within_target"
    loop.report(loop.decide(1000)[:66], correct=False)
    status = loop.wait(1)
    assert (status.risk_status, status.alarms) == ("uncertain", 0)


def test_a_feed_of_errors_alone_is_recognised_before_anything_settles():
    loop = Loop()
    ids = loop.decide(1000)
    loop.report(ids[:20], correct=False)
    assert "--silence-means-correct now" in loop.wait(1).segments[0].remedies[0]
    loop.report(ids[20:21], correct=True)
    assert loop.wait(1).segments[0].remedies == []
