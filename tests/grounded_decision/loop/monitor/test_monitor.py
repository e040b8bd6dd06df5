from pathlib import Path

import msgspec
import numpy as np
import pytest

from grounded_decision.errors import UserError
from grounded_decision.learn.statistics import lower_confidence_bound, upper_confidence_bound
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.control import Alarm, EpisodeOpened, Relearn, Resume
from grounded_decision.loop.records.counts import UNSEEN_SEGMENT, Kind, Progress
from grounded_decision.loop.records.settings import DAY_MS, SECOND_MS
from tests.support.control_log import START_MS, ControlLog, policy
from tests.support.streams import Watched, add_counts, counts

FIXTURE = Path(__file__).parents[3] / "fixtures" / "format-1" / "monitor-snapshot.bin"


def totals(status):
    return status.cases, status.acts, status.errors, status.outcomes, status.pending_cases


def test_counts_are_absolute_and_the_fleet_settles_at_its_slowest_partition():
    log, monitor, cohort = ControlLog(policy()), Monitor(2), START_MS + 1000
    monitor.update(0, counts(cohort, 1, missing=10))
    monitor.update(0, counts([cohort] * 2, 1, right=[1, 6], wrong=1, missing=3), Progress(cohort))
    monitor.update(1, counts(cohort, 1, UNSEEN_SEGMENT, Kind.HELD, right=2, missing=3))
    monitor.update(1, counts(cohort + 1000, 1, right=50))
    monitor.update(1, counts(cohort + 1000, 1))
    monitor.step(log.state, cohort)
    assert monitor.settled_through == 0
    assert totals(monitor.status(log.state, cohort)) == (15, 10, 1, 9, 15)

    monitor.update(1, counts([], 1), Progress(cohort))
    monitor.step(log.state, cohort)
    # A partition that rebuilds steps back, and reports settled cohorts again.
    monitor.update(0, counts(cohort, 1, wrong=99), Progress(0))
    assert monitor.step(log.state, cohort) == []
    assert monitor.settled_through == cohort
    assert totals(monitor.status(log.state, cohort)) == (15, 10, 1, 9, 0)


def test_the_upper_bound_covers_the_newest_cohorts_that_fill_the_window():
    watched = Watched()
    watched.settle(4, right=99, wrong=1)
    assert (watched.segment.risk_status, watched.segment.trials) == ("insufficient_data", 400)
    watched.settle(2, right=148, wrong=2)
    segment = watched.segment
    assert (segment.risk_status, segment.trials, segment.observed) == ("within_target", 500, 0.012)
    assert segment.upper_bound == upper_confidence_bound(6, 500, 0.95)
    watched.settle(right=570, wrong=30)
    assert (watched.segment.risk_status, watched.segment.trials) == ("uncertain", 600)


@pytest.mark.parametrize(
    ("settings", "kind", "errors", "trials", "advice"),
    [
        ({}, Kind.ACTED, 210, 1000, "--missing-at-random"),
        ({"missing_at_random": True}, Kind.ACTED, 10, 800, None),
        ({"silence_means_correct": ("allow",)}, Kind.ACTED_SILENCE_IS_CORRECT, 10, 1000, None),
        ({"audit_rate": 0.1}, Kind.ACTED, 210, 1000, '"audit": true'),
    ],
)
def test_what_a_missing_outcome_counts_as(settings, kind, errors, trials, advice):
    watched = Watched(**settings)
    watched.settle(kind=kind, right=790, wrong=10, missing=200)
    assert watched.segment.upper_bound == upper_confidence_bound(errors, trials, 0.95)
    assert [advice in note for note in watched.segment.remedies] == ([True] if advice else [])


def test_cases_outside_the_audit_sample_are_no_trials_but_their_errors_alarm():
    watched = Watched(audit_rate=0.01)
    watched.settle(kind=Kind.ACTED_UNCOUNTED, wrong=500, missing=500)
    assert totals(watched.status) == (1000, 1000, 500, 500, 0)
    assert (watched.control.alarms, watched.segment.trials) == (1, 0)


def test_a_missing_outcome_is_right_until_it_settles_and_then_is_left_out():
    watched = Watched()
    cohort, cases = watched.cohorts(1), {"right": 1820, "wrong": 180, "missing": 2000}
    assert watched.report(cohort, **cases) == []
    assert [type(record) for record in watched.report(cohort, cohort[0], **cases)] == [Alarm]


def test_errors_that_may_reverse_alarm_only_once_settled():
    for may_reverse in (False, True):
        watched = Watched(errors_may_reverse=may_reverse)
        cohort = watched.cohorts(1)
        assert bool(watched.report(cohort, wrong=50, right=50)) != may_reverse
        assert watched.report(cohort, cohort[0], wrong=50, right=50)


def test_false_act_rate_counts_holds_and_thin_labels_do_not_blind_it():
    for wrong, alarms in ((40, 0), (100, 1)):
        watched = Watched(policy(measure="false_act_rate"))
        cohort = watched.cohorts(3)
        rows = counts(cohort, 1, right=500 - wrong, wrong=wrong, missing=1500)
        add_counts(rows, counts(cohort, 1, kind=Kind.HELD, missing=2000))
        watched.monitor.update(0, rows, Progress(int(cohort[-1])))
        assert len(watched.monitor.step(watched.control, START_MS)) == alarms
        assert watched.segment.observed == wrong / 1000


def one_case_a_cohort(false_act_rate, coverage, batches=1, **settings):
    """Half of 20,000 cases are acted on."""
    watched, rng = Watched(policy(measure="false_act_rate"), **settings), np.random.default_rng(0)
    acted, wrong, known = rng.random((3, 20_000)) < [[0.5], [2 * false_act_rate], [coverage]]
    cases = {"right": acted & known & ~wrong, "wrong": acted & known & wrong}
    rows = counts(watched.cohorts(20_000), 1, missing=acted & ~known, **cases)
    add_counts(rows, counts(rows["cohort"], 1, kind=Kind.HELD, missing=~acted))
    for batch in np.array_split(rows, batches):
        now_ms = watched.log.now_ms = int(batch["cohort"][-1]) + DAY_MS
        watched.monitor.update(0, batch, Progress(now_ms - DAY_MS, now_ms, now_ms))
        records = watched.monitor.step(watched.control, now_ms)
    return bool(records), watched.segment


@pytest.mark.parametrize("alarm", ["sequential", "window"])
@pytest.mark.parametrize(("rate", "alarms"), [(0.04, False), (0.1, True)])
def test_sparse_labels_do_not_blind_false_act_rate_at_one_case_a_cohort(alarm, rate, alarms):
    alarmed, segment = one_case_a_cohort(rate, 0.1, alarm=alarm, window=1500)
    assert (alarmed, segment.observed) == (alarms, pytest.approx(rate, abs=0.012))


def test_thinned_holds_fill_the_window_however_cohorts_are_batched():
    _, segment = one_case_a_cohort(0.01, 0.1, missing_at_random=True)
    assert (segment.risk_status, segment.trials) == ("within_target", pytest.approx(500, abs=2))
    assert one_case_a_cohort(0.01, 0.1, batches=37, missing_at_random=True)[1] == segment


def test_the_window_rule_is_the_plain_bound():
    watched = Watched(alarm="window")
    watched.settle(right=467, wrong=33)
    assert watched.control.alarms == 0
    watched.settle(right=465, wrong=35)
    assert watched.control.alarms == 1
    assert watched.segment.lower_bound == lower_confidence_bound(35, 500, 0.95)


def test_cluster_size_divides_the_trials_of_the_upper_bound():
    watched = Watched(cluster_size=10)
    watched.settle(6000, right=1)
    watched.settle(wrong=11, right=9)
    assert watched.segment.upper_bound == upper_confidence_bound(2, 500, 0.95)


def test_an_alarm_raised_while_settling_outlives_a_lost_append_and_a_new_owner():
    watched = Watched()
    cohort = watched.cohorts(100)
    (alarm,) = watched.report(cohort, cohort[-1], right=500, wrong=[100] + [0] * 99)
    assert alarm.lower_bound > 0.05
    for monitor in (watched.monitor, Monitor(1, watched.monitor.snapshot())):
        assert monitor.step(watched.control, alarm.at_ms) == [alarm]
    watched.log.append(alarm)
    assert watched.monitor.step(watched.control, alarm.at_ms) == []
    assert watched.segment.risk_status == "above_target"


def test_late_errors_of_old_params_count_for_them_and_never_alarm_their_successor():
    watched = Watched()
    old, cohort = watched.control.activation, watched.cohorts(1)
    watched.log.append(*watched.report(cohort, wrong=100, missing=300))
    watched.log.operator(Resume)
    assert watched.report(cohort, cohort[0], activation=old, wrong=400) == []
    assert (watched.status.errors, watched.segment.lower_bound) == (400, 0)


def test_drift_in_one_segment_alarms_that_one_on_its_share_of_the_budget():
    def errors_to_alarm(params):
        watched = Watched(params, false_alarm_every_ms=DAY_MS)
        cohort = watched.cohorts(1)
        return next(e for e in range(99) if watched.report(cohort, wrong=e, right=100 - e))

    names = [str(number) for number in range(64)]
    assert errors_to_alarm(policy(*names)) > errors_to_alarm(policy())
    watched = Watched(policy("de", "fr"))
    watched.settle(segment=0, right=500)
    watched.settle(segment=1, right=400, wrong=100)
    de, fr = watched.status.segments
    assert (de.risk_status, de.holding) == ("within_target", False)
    assert (fr.risk_status, fr.holding) == ("above_target", True)
    assert de.upper_bound == pytest.approx(upper_confidence_bound(0, 500, 0.975))


def test_status_is_never_within_target_on_stale_data():
    watched = Watched()
    watched.settle(right=1000)
    assert (watched.status.risk_status, watched.status.notes) == ("within_target", [])
    watched.log.now_ms += DAY_MS // 4
    assert (watched.status.risk_status, watched.status.stale) == ("insufficient_data", True)
    assert "nothing is settling" in watched.status.notes[0]


@pytest.mark.parametrize(
    ("join_ms", "feed_ms", "heartbeats", "cause"),
    [
        (90 * SECOND_MS, 180 * DAY_MS // 1000, True, None),
        (91 * SECOND_MS, 0, False, "the join"),
        (0, 180 * DAY_MS // 1000 + 91 * SECOND_MS, True, "without a heartbeat"),
        (0, 5 * DAY_MS, False, None),
        (0, 7 * DAY_MS, False, "without an outcome"),
    ],
)
def test_a_long_window_does_not_hide_a_dead_join_or_feed(join_ms, feed_ms, heartbeats, cause):
    watched = Watched(outcome_window_ms=60 * DAY_MS)
    watched.settle(right=1000)
    then = watched.log.now_ms
    now = watched.log.now_ms = then + max(join_ms, feed_ms)
    progress = Progress(watched.monitor.settled_through, now - join_ms, now - feed_ms, heartbeats)
    watched.monitor.update(0, counts([], 1), progress)
    assert watched.status.risk_status == ("insufficient_data" if cause else "within_target")
    assert [cause in note for note in watched.status.notes] == ([True] if cause else [])


def test_the_schedule_opens_an_episode():
    watched = Watched(relearn_every_ms=7 * DAY_MS)
    assert watched.monitor.step(watched.control, START_MS + 6 * DAY_MS) == []
    (record,) = watched.monitor.step(watched.control, START_MS + 7 * DAY_MS)
    assert isinstance(record, EpisodeOpened)


@pytest.mark.parametrize("settings", [{}, {"window": 2000, "cluster_size": 3}])
def test_a_new_owner_reaches_the_same_state_from_an_older_snapshot(settings):
    rng, log = np.random.default_rng(1), ControlLog(policy("de", "fr"), **settings)
    first, sent, snapshots = Monitor(3), [], []
    for turn in range(60):
        if turn in (20, 45):
            log.operator(Relearn)
        cohort = START_MS + 86_400 * np.arange(turn * 10 + 1, turn * 10 + 11).repeat(2)
        progress = Progress(int(cohort[0]) - 30 * 86_400)
        for partition in range(3):
            cases = {name: rng.poisson(mean, 20) for name, mean in (("right", 9), ("wrong", 0.4))}
            rows = counts(cohort, log.state.activation, np.arange(20) % 2, **cases)
            first.update(partition, rows, progress)
            sent.append((partition, rows, progress))
        assert first.step(log.state, START_MS) == []
        snapshots.append(first.snapshot())

    for snapshot in (None, snapshots[10], snapshots[30], snapshots[-1]):
        second = Monitor(3, snapshot)
        for message in sent:
            second.update(*message)
        second.step(log.state, START_MS)
        assert second.status(log.state, START_MS) == first.status(log.state, START_MS)
        assert second.due_attempts(log.state) == first.due_attempts(log.state) != []


def test_a_snapshot_fits_one_message_at_the_limits():
    rng = np.random.default_rng(0)
    watched = Watched(policy(*map(str, range(64))), window=10**7)
    cohort = watched.cohorts(600).repeat(64)
    rows = counts(cohort, 1, np.arange(len(cohort)) % 64)
    rows["cases"] = rows["weights"] = rng.integers(0, 6000, rows["cases"].shape)
    watched.monitor.update(0, rows, Progress(int(cohort[-1])))
    watched.monitor.step(watched.control, START_MS)
    assert len(watched.monitor.snapshot()) < 900_000


def test_a_format_1_snapshot_still_opens_and_a_newer_one_is_refused():
    snapshot, log = FIXTURE.read_bytes(), ControlLog(policy())
    status = Monitor(1, snapshot).status(log.state, START_MS)
    assert totals(status) == (1000, 1000, 20, 1000, 0)
    assert status.segments[0].upper_bound == upper_confidence_bound(10, 500, 0.95)
    assert msgspec.json.decode(msgspec.json.encode(status), type=type(status)) == status
    with pytest.raises(UserError, match="Upgrade"):
        Monitor(1, b"\x03" + Monitor(1).snapshot()[1:])
    with pytest.raises(UserError, match="cannot be read"):
        Monitor(1, snapshot[:-9])


@pytest.mark.parametrize(
    ("window", "trials", "risk"), [(None, 25_000, "within_target"), (500, 2500, "uncertain")]
)
def test_the_default_window_suits_a_target_of_10_basis_points(window, trials, risk):
    watched = Watched(policy(max_risk=0.001), window=window)
    watched.settle(40, right=2499, wrong=1)
    assert (watched.segment.trials, watched.segment.risk_status) == (trials, risk)


def test_settling_that_a_clock_took_into_the_future_is_blamed_on_the_clock():
    watched = Watched(outcome_window_ms=60_000)
    watched.settle(right=1000)
    now = watched.log.now_ms
    watched.monitor.update(0, counts([], 1), Progress(now + 49 * 60_000, now, now))
    assert watched.status.risk_status == "insufficient_data"
    assert "clock is, or was, at least 49m ahead" in watched.status.notes[0]
