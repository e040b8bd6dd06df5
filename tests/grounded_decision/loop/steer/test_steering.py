"""What steering keeps through changes of params, of options and of owner."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from grounded_decision.loop.control.lifecycle import Phase
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.control import (
    Alarm,
    Configure,
    Repaid,
    Resume,
    Rollback,
    encode_record,
)
from grounded_decision.loop.records.counts import Progress
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.policy.policy import Policy
from tests.support.control_log import ControlLog, learned, policy
from tests.support.drawn_counts import NO_COUNTS, busy_segments, steer_counts
from tests.support.drift import Drift, between, scaled


@pytest.fixture
def in_debt():
    drift = Drift(14, 5000, scaled(between(8, 14, 3)), 1, 3)
    return steer_counts(drift, drift.policy(), looks=40)


def steering(monitor, log):
    monitor.step(log.state, log.now_ms)
    return monitor.status(log.state, log.now_ms).segments[0].steering


def test_the_budget_and_the_rung_outlast_a_publish_for_another_model_and_a_rollback(in_debt):
    monitor, log = in_debt.monitor, in_debt.log
    before, first = steering(monitor, log), log.state.policy.segments[""]
    assert before.budget < -100
    halved = {"allow": tuple(score / 2 for score in first.calibration_scores["allow"])}
    log.publish(Policy.of(replace(first, calibration_scores=halved)))
    assert steering(monitor, log) == msgspec.structs.replace(before, cutoff=before.cutoff / 2)
    log.operator(Rollback)
    assert steering(monitor, log) == before


def test_params_with_other_segments_keep_the_forecast_and_a_rollback_finds_the_debt(in_debt):
    monitor, log = in_debt.monitor, in_debt.log
    before, first = steering(monitor, log), log.state.policy.segments[""]
    log.publish(Policy({"": first, "b": first}, "country"))
    split = steering(monitor, log)
    assert (split.budget, split.cutoff) == (0, pytest.approx(before.cutoff, abs=0.15))
    heir = Monitor(1, monitor.snapshot())
    log.operator(Rollback)
    assert steering(monitor, log).cutoff == pytest.approx(before.cutoff, abs=0.15)
    assert steering(monitor, log).budget == steering(heir, log).budget == before.budget


def test_a_new_owner_goes_on_from_the_snapshot_and_the_open_slices(in_debt):
    before, heir = steering(in_debt.monitor, in_debt.log), Monitor(1, in_debt.monitor.snapshot())
    now_ms = in_debt.log.now_ms
    progress = Progress(in_debt.monitor.settled_through, now_ms, now_ms)
    heir.update(0, NO_COUNTS, progress, in_debt.slices)
    after = steering(heir, in_debt.log)
    assert after.budget == pytest.approx(before.budget, abs=5)
    assert after.cutoff == before.cutoff


def test_a_silent_feed_earns_nothing(in_debt):
    monitor, log, alive_at = in_debt.monitor, in_debt.log, in_debt.log.now_ms
    before = steering(monitor, log)
    log.now_ms += 2 * DAY_MS
    monitor.update(0, NO_COUNTS, Progress(monitor.settled_through, log.now_ms, alive_at))
    after = steering(monitor, log)
    assert after.budget < before.budget + 10
    assert after.cutoff <= before.cutoff + 0.05


def test_64_segments_fit_in_one_message():
    monitor, log = busy_segments(64)
    assert len(monitor.cutoffs(log.now_ms).segments) == 64
    assert len(monitor.snapshot()) < 420_000


def test_an_upgrade_lifts_no_hold_unless_told_to():
    log = ControlLog(policy())
    old = Settings(outcome_window_ms=DAY_MS, on_alarm="hold", window=77)
    stored = json.loads(
        encode_record(Configure(at_ms=1, by="", settings=old, audit_key="", topics={}))
    )
    for name in ("steer", "budget_period_ms", "max_hold_rate"):
        del stored["settings"][name]
    log.append(json.dumps(stored | {"format": 1}).encode())
    log.monitor(Alarm, lower_bound=0.06)
    segment = log.state.segments[""]
    assert (log.state.settings.steer, log.state.settings.window) == ("off", 77)

    log.configure(steer="tighten")
    log.monitor(Repaid)
    assert log.state.phase(segment) == Phase.ALARM_HOLD
    log.operator(Resume)
    log.monitor(Alarm, lower_bound=0.06)
    assert log.state.phase(segment) == Phase.ACTING_IN_ALARM
    log.configure(steer="off")
    assert log.state.phase(segment) == Phase.ALARM_HOLD
    log.configure(steer="tighten", on_alarm="continue")
    assert log.state.phase(segment) == Phase.ACTING_IN_ALARM
    # The budget knows nothing of the errors behind this alarm.
    assert Monitor(1).step(log.state, log.now_ms + 10 * DAY_MS) == []
    log.monitor(Repaid)
    assert log.state.phase(segment) == Phase.ACTING


def test_a_budget_of_false_acts_earns_on_held_cases_too():
    drift = Drift(120, 5000, scaled(between(10, 120, 3)), 1, 3)
    steered = steer_counts(drift, Policy.of(learned(0.9, measure="false_act_rate")), looks=100)
    assert 0.045 < steered.errors.sum() / steered.cases.sum() <= 0.05


def test_any_params_give_a_ladder():
    for scores in ((), (0.5,), (-1.7e308, 1.7e308)):
        any_scores = replace(learned(), scores_in_unit_interval=False)
        params = Policy.of(replace(any_scores, calibration_scores={"allow": scores}))
        log, monitor = ControlLog(params, steer="both"), Monitor(1)
        with np.errstate(all="raise"):
            assert steering(monitor, log).cutoff is None
