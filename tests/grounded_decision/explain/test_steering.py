"""What an operator is told, and paged for, as a stream drifts under steering."""

from dataclasses import replace

import pytest

from grounded_decision.explain.status import explained
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.settings import Settings
from grounded_decision.replay import replay
from tests.support.drift import DRIFTS, Drift, between, collapse, scaled


@pytest.fixture
def statuses(monkeypatch):
    def of(drift, held_outcomes=True, **options):
        shown, status = [], Monitor.status

        def noted(monitor, control, now_ms):
            made = status(monitor, control, now_ms)
            shown.extend(explained(made, control).segments)
            return made

        monkeypatch.setattr(Monitor, "status", noted)
        stream = drift.draw()
        settings = Settings(outcome_window_ms=stream.window_ms, steer="tighten", **options)
        shared = {"held_outcomes": held_outcomes, "with_bounds": True, "steps": 150}
        replay(stream.history, settings, stream.policy, **shared)
        return shown

    return of


def pages(segment):
    steering, stuck = segment.steering, segment.episode and segment.episode.stuck
    return steering.debt_unrepayable or steering.over_capacity or segment.holding or stuck


@pytest.mark.parametrize("held_outcomes", [True, False])
def test_a_weekend_pages_nobody(statuses, held_outcomes):
    weekends = scaled(lambda days: between(5, 7, 1.6, 0.8)(days % 7))
    drift = replace(DRIFTS["weekend"], days=70, chance=weekends)
    shown = statuses(drift, held_outcomes, max_hold_rate=0.3)
    assert not any(map(pages, shown))
    alarmed = [segment for segment in shown if segment.risk_status == "above_target"]
    assert any("once steering has repaid" in note for note in alarmed[0].notes)


def test_a_collapse_is_a_debt_that_needs_a_person(statuses):
    last = statuses(Drift(20, 2000, collapse(5, 20), 1 / 24, 1))[-2]
    assert last.steering.debt_unrepayable
    assert "whatever their score" in last.notes[0]
    assert "No cut-off can restore" in last.notes[1]


@pytest.mark.parametrize(("limit", "paged"), [(0.2, True), (None, False)])
def test_drift_pages_only_if_it_takes_more_holds_than_the_queue_bears(statuses, limit, paged):
    drift = Drift(30, 2000, scaled(between(3, 30, 2.5)), 1 / 24, 1)
    last = statuses(drift, max_hold_rate=limit, relearn=False)[-2]
    assert bool(pages(last)) == paged
    assert f"those that score above {last.steering.cutoff:.4g}" in last.notes[0]
    assert any("--max-hold-rate" in note for note in last.notes) == paged
