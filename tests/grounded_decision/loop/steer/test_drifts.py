"""Steering through `replay`, with default options. benchmarks/steering has the full streams."""

from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.loop.records.control import Alarm, EpisodeOpened, Promotion, Repaid
from grounded_decision.loop.records.settings import DAY_MS
from tests.support.control_log import policy
from tests.support.drawn_counts import steer_counts
from tests.support.drift import (
    CHARGEBACKS,
    DOUBLING,
    DRIFTS,
    Drift,
    between,
    collapse,
    real,
    scaled,
)
from tests.support.episodes import SHARED_HISTORIES

SEED, STEPS = 1, 150
# The stream, its cases a day, whether held cases get outcomes, and the least share to act on.
RUNS = [
    ("steady", 400, False, 0.84),
    ("weekend", 500, False, 0.85),
    ("incident", 1500, True, 0.82),
    ("recurrent", 150, False, 0.64),
    ("doubles", 200, True, 0.64),
    ("heals", 150, False, 0.77),
    ("bitcoin_alpha", None, True, 0.63),
    ("bitcoin_alpha", None, False, 0.61),
    ("flights", None, False, 0.55),
]


def logged(result, kind):
    return [record for record in result.log if isinstance(record, kind)]


def daily(stream, acted, days=1):
    day = (stream.days // days).astype(int)
    return np.bincount(day, acted) / np.bincount(day)


@pytest.mark.parametrize(("name", "per_day", "held_outcomes", "floor"), RUNS)
def test_the_target_is_kept_and_most_cases_are_acted_on(name, per_day, held_outcomes, floor):
    if name not in DRIFTS and not SHARED_HISTORIES.is_dir():
        pytest.skip("the real histories are not in ../shared/data")
    stream = replace(DRIFTS[name], per_day=per_day).draw(SEED) if per_day else real(name, SEED)
    result = stream.replay(held_outcomes, STEPS if per_day else 2 * STEPS)
    act_rate, errors = stream.rates(result.acted)
    assert errors <= (1 if held_outcomes else 1.1)
    assert act_rate >= floor

    frozen, last = result.frozen_acted, slice(-len(stream.wrong) // 20, None)
    if not held_outcomes:
        assert not (result.acted & ~frozen).any()
        assert not logged(result, Promotion)
    if name == "steady":
        assert act_rate >= frozen.mean() - 0.01
    if name in ("heals", "incident"):
        assert result.acted[last].mean() >= 0.95 * frozen.mean()
        assert logged(result, Alarm)
        assert logged(result, Repaid) or logged(result, Promotion)
        assert result.status.segments[0].alarm_at_ms is None
    if name == "doubles" and held_outcomes:
        assert any(p.act_rate < p.incumbent_act_rate - 0.1 for p in logged(result, Promotion))
    if name == "incident" and held_outcomes:
        assert "stale_sample" in [opened.why for opened in logged(result, EpisodeOpened)]
        assert logged(result, Promotion)[-1].act_rate > 0.85


def test_a_weekend_pages_nobody():
    stream = replace(DRIFTS["weekend"], days=21).draw(SEED)
    seen = [point.steering[0] for point in stream.replay(False, 80, with_bounds=True).bounds]
    assert len(seen) > 60
    assert not any(status.debt_unrepayable or status.over_capacity for status in seen)


@pytest.mark.parametrize(("delay", "window", "held_outcomes"), [(1, 30, False), (1 / 24, 90, True)])
def test_a_collapse_is_held_at_once_and_reopened(delay, window, held_outcomes):
    stream = Drift(45, 1000, collapse(10.3, 25), delay, window).draw(SEED)
    unsteered = stream.replay(held_outcomes, 300, steer="off", relearn=False)
    all_held = stream.history.timestamp_ms >= logged(unsteered, Alarm)[0].at_ms
    acted = stream.replay(held_outcomes, 300).acted

    during = acted[all_held & (stream.days < 25)]
    assert max(during[:40].sum(), during[:200].sum() / 2) <= 5
    assert during.mean() <= (0 if held_outcomes else 0.02) + 0.001
    if not held_outcomes:
        early, late = (part.mean() for part in np.array_split(during, 3)[::2])
        assert 0 < late < 0.8 * early
    assert acted[stream.days > 41].mean() > 0.6


def test_reviewers_who_miss_half_the_errors_do_not_flatter_the_budget():
    stream = replace(DRIFTS["doubles"], per_day=120).draw(SEED)
    act_rate, errors = stream.rates(stream.replay_with_lax_reviewers(STEPS).acted)
    assert errors <= 1.1
    assert act_rate > 0.64


def test_held_cases_that_are_all_called_right_are_not_believed():
    stream = Drift(120, 500, scaled(between(15, 120, 3)), 1, 7).draw(SEED)
    result = stream.replay_with_lax_reviewers(STEPS, share=1)
    act_rate, errors = stream.rates(result.acted)
    assert errors <= 1.05
    assert act_rate > 0.55
    assert result.status.segments[0].attempts["refused"]
    assert result.control.policy.segments[""].cutoff("allow") < 0.9


def test_a_hundred_cases_a_day_do_not_swing_the_cut_off():
    stream = Drift(360, 100, DOUBLING, 1, 30).draw(SEED)
    acted = stream.replay(False, STEPS).acted
    act_rate, errors = stream.rates(acted)
    assert errors <= 1.1
    assert act_rate > 0.63
    assert daily(stream, acted, 10).min() > 0.35


@pytest.mark.parametrize("options", [{"silence_means_correct": ("allow",)}, {}])
def test_a_feed_of_errors_alone_is_steered(options):
    stream = replace(DRIFTS["doubles"], days=400, per_day=150).draw(SEED).with_errors_alone()
    acted = stream.replay(True, STEPS, **options).acted
    act_rate, errors = stream.rates(acted)
    assert errors <= 1.1
    assert act_rate > 0.66
    assert daily(stream, acted, 7).min() > 0.35


@pytest.mark.parametrize(
    "drift",
    [Drift(240, 10**7, DOUBLING, CHARGEBACKS, 90), Drift(120, 10_000, DOUBLING, 1, 10, 0.001)],
    ids=["ten million cases a day", "10 bp"],
)
def test_drawn_counts_do_not_swing_the_cut_off(drift):
    steered = steer_counts(drift, policy(acts_below=0.87, max_risk=drift.target), SEED, STEPS)
    assert steered.error_rate <= 1.05 * drift.target
    assert steered.act_rate() > 0.64
    assert min(steered.act_rate(day, day + 4) for day in range(0, drift.days, 4)) > 0.4


def test_outcomes_that_come_in_one_file_a_day_do_not_swing_the_cut_off():
    stream = Drift(9, 5000, scaled(lambda days: 1), 1 / 24, 10).draw(SEED)
    result = stream.with_outcomes_once_a_day().replay(False, STEPS)
    later = stream.days > 3
    assert result.acted[later].mean() > result.frozen_acted[later].mean() - 0.005


def test_missing_outcomes_do_not_flatter_the_budget():
    stream = Drift(150, 400, DOUBLING, 1, 5).draw(SEED).with_a_share_reported(0.4)
    act_rate, errors = stream.rates(stream.replay(False, STEPS).acted)
    assert errors <= 1.05
    assert act_rate > 0.63


def test_errors_that_come_after_the_window_are_charged():
    """Two fifths come late, and a tenth later than any case is remembered."""
    stream = replace(Drift(500, 120, DOUBLING, CHARGEBACKS, 90).draw(SEED), window_ms=24 * DAY_MS)
    result = stream.with_errors_alone().replay(False, STEPS, silence_means_correct=("allow",))
    act_rate, errors = stream.rates(result.acted)
    assert result.status.errors < 0.65 * stream.wrong[result.acted].sum()
    assert errors < 1.15
    assert act_rate > 0.66


def test_both_spends_a_surplus_up_to_the_highest_score_tested():
    stream = Drift(60, 1000, scaled(lambda days: 0.6), 1, 5).draw(SEED)
    tested = replace(stream.policy.segments[""], highest_score=0.95)
    stream = replace(stream, policy=stream.policy.with_segment("", tested))
    result = stream.replay(False, 100, steer="both")
    assert result.acted.mean() > result.frozen_acted.mean() + 0.04
    assert stream.scores[result.acted].max() <= 0.95
    assert stream.rates(result.acted)[1] <= 1


def test_holds_stay_within_the_queues_capacity_and_that_pages():
    stream = Drift(30, 1000, collapse(10, 30), 1, 5).draw(SEED)
    result = stream.replay(True, 100, max_hold_rate=0.3, relearn=False)
    assert 0.68 < daily(stream, result.acted)[15:].min() < 0.76
    assert result.status.segments[0].steering.over_capacity
