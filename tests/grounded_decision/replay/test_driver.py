from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.cases.table import NO_TIME, UNKNOWN
from grounded_decision.errors import UserError
from grounded_decision.explain.replay import summarize
from grounded_decision.explain.reports.replay_charts import Timeline
from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS, Settings
from grounded_decision.policy.policy import Policy
from grounded_decision.replay import replay
from tests.support.control_log import policy
from tests.support.episodes import (
    SHARED_HISTORIES,
    replay_after_learning,
    replay_daily,
    scored_history,
)

needs_real_data = pytest.mark.skipif(
    not SHARED_HISTORIES.is_dir(), reason="the real histories are not in ../shared/data"
)


def drifting(count=12_000, where=True, **fields):
    """From case 3,000 on, scores above 0.4 are wrong 40% of the time."""
    drifted = (np.arange(count) >= 3000) & where
    return scored_history(
        np.random.default_rng(0),
        count,
        lambda scores: np.where(drifted & (scores > 0.4), 0.4, 0.01),
        **fields,
    )


def kinds(result):
    return [event.kind for event in result.summary.events]


@pytest.mark.parametrize("promote", ["auto", "manual"])
def test_a_drift_is_held_and_repaired_and_the_totals_match_the_monitors(promote):
    result = replay_daily(drifting(), policy(acts_below=0.9), steps=100, promote=promote)
    summary, status = result.summary, result.status
    assert kinds(result)[:2] == ["alarm", "promotion"]
    assert (summary.alarms, summary.frozen.error_rate > 0.15) == (1, True)
    assert 0.35 < result.acted[-2000:].mean() < 0.47
    for total in ("cases", "acts", "errors", "outcomes"):
        assert getattr(summary, total) == getattr(status, total)


def test_no_decision_depends_on_an_outcome_that_had_not_arrived():
    history, cut = drifting(), 6000
    unheard = history.timestamp_ms + 23 * HOUR_MS >= history.timestamp_ms[cut]
    flipped = np.where(unheard, 1 - history.action_was_correct, history.action_was_correct)
    one, other = (
        replay_daily(h, max_risk=0.05, steps=60).acted
        for h in (history, replace(history, action_was_correct=flipped))
    )
    assert one[:cut].any()
    assert (one[: cut + 1] == other[: cut + 1]).all()
    assert (one != other).any()


def test_the_order_of_the_file_does_not_matter():
    history = drifting()
    shuffled = history.take(np.random.default_rng(1).permutation(len(history)))
    one, other = (replay_daily(h, policy(acts_below=0.9), steps=30) for h in (history, shuffled))
    assert one.summary == other.summary


def test_a_cold_start_holds_everything_until_it_has_certified_itself():
    result = replay_daily(drifting(2900), max_risk=0.05, steps=50)
    assert kinds(result)[0] == "promotion"
    assert (result.acted[:1500].any(), result.acted[-300:].mean() > 0.9) == (False, True)
    assert result.summary.frozen is None


def test_drift_in_one_of_four_segments_holds_and_repairs_that_one_alone():
    country = np.resize(["de", "fr", "it", "uk"], 24_000)
    history = drifting(len(country), country == "fr", country=country.tolist())
    result = replay_daily(history, policy("de", "fr", "it", "uk", acts_below=0.9), steps=60)
    assert {event.segment for event in result.summary.events} == {"fr"}
    assert kinds(result)[:2] == ["alarm", "promotion"]
    assert (result.acted == result.frozen_acted)[country != "fr"].all()


def test_without_outcomes_for_held_cases_only_an_audit_repairs_it():
    options = {"params": policy(acts_below=0.9), "held_outcomes": False, "steps": 40}
    stuck = replay_daily(drifting(), **options)
    assert kinds(stuck) == ["alarm"]
    assert "100% of held cases get no outcome" in summarize(stuck).notes[-1]
    assert "promotion" in kinds(replay_daily(drifting(), audit_rate=0.5, **options))


def test_outcomes_come_at_the_files_times_and_those_past_the_window_go_unheard():
    history = drifting(4000)
    late = np.arange(4000) >= 3000
    history = replace(history, outcome_at_ms=history.timestamp_ms + np.where(late, 2 * DAY_MS, 0))
    result = replay(history, Settings(outcome_window_ms=DAY_MS), policy(acts_below=0.9), steps=3)
    assert (result.status.outcomes, result.summary.late_outcomes) == (3000, 1000)
    assert (result.summary.alarms, result.summary.error_rate > 0.05) == (0, True)
    assert "--outcome-window" in summarize(result).notes[0]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("timestamp_ms", NO_TIME, "1 of 10 cases have no timestamp, such as 'case-7'"),
        ("timestamp_ms", -5, "outside the years"),
        ("action_was_correct", UNKNOWN, "9 of 10 cases have an outcome but no outcome_at"),
    ],
)
def test_a_history_without_usable_times_is_refused(column, value, message):
    history = drifting(10)
    getattr(history, column)[7] = value
    with pytest.raises(UserError, match=message):
        replay(history, Settings(outcome_window_ms=DAY_MS), policy())


@needs_real_data
def test_real_drift_stays_under_the_target_while_acting_on_half():
    summary = replay_after_learning("bitcoin_alpha", 0.05, seed=0).summary
    assert summary.error_rate < 0.05 < 0.10 < summary.frozen.error_rate
    assert summary.act_rate >= 0.5


@needs_real_data
def test_a_real_history_without_drift_never_alarms():
    summary = replay_after_learning("tolokers", 0.1, seed=0).summary
    assert (summary.alarms, summary.acts) == (0, summary.frozen.acts)


def test_sparse_labels_do_not_dilute_the_false_act_rate_in_hindsight():
    rng = np.random.default_rng(0)
    history = scored_history(rng, 30_000, lambda scores: 0.2)
    history.action_was_correct[rng.random(30_000) > 0.1] = UNKNOWN
    params = policy(measure="false_act_rate")
    result = replay_daily(history, params, steps=20, on_alarm="continue", relearn=False)
    summary = result.summary
    assert (summary.error_rate, summary.frozen.error_rate) == pytest.approx((0.1, 0.1), abs=0.015)
    assert np.nanmean(Timeline(result, 0)._errors.rate) == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize(("params", "source"), [(policy(), "params"), (None, "history")])
def test_a_silent_action_that_does_not_exist_is_refused(params, source):
    with pytest.raises(UserError, match=f"'Allow', but the actions of the {source} are 'allow'"):
        replay_daily(drifting(100), params, max_risk=0.05, silence_means_correct=("Allow",))


def test_params_that_cluster_ask_for_cluster_size():
    clustered = replace(policy().segments[""], cluster_by="ring", cases_before_clustering=9)
    result = replay_daily(drifting(100, ring=["a"] * 100), Policy.of(clustered))
    assert "Set --cluster-size" in summarize(result).notes[0]
