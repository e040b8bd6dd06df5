"""The stages follow the worker's readings, and the view fits a small terminal."""

import io
from collections import Counter
from types import SimpleNamespace

from rich.console import Console

from grounded_decision.loop.control.lifecycle import Phase
from worker.demo.story import Stage, Story
from worker.demo.terminal_view import TerminalView
from worker.demo.worker_readings import WorkerReading


def reading(acts=0, held=0, share_held=0, alarms=0, promotions=0, settled=False, **segment):
    """`held` are steering's holds."""
    steering = SimpleNamespace(
        budget=-1234.5,
        cutoff=0.001234 if share_held else None,
        share_held=share_held,
        forecast_error_rate=0.02,
    )
    usual = {
        "phase": Phase.ACTING,
        "holding": False,
        "episode": None,
        "risk_status": "uncertain",
        "target": 0.05,
        "lower_bound": 0.06,
        "alarm_at_ms": 1 if alarms > promotions else None,
        "unsettled_error_rate": 0.2,
        "observed": 0.03,
        "upper_bound": 0.04,
        "trials": 500,
        "steering": steering,
    }
    status = SimpleNamespace(
        segments=[SimpleNamespace(**usual | segment)],
        alarms=alarms,
        promotions=promotions,
        at_ms=1,
        settled_through=2 * settled,
        cases=acts + held,
        acts=acts,
        errors=0,
    )
    return WorkerReading(status, Counter(act=acts, hold=held), Counter(error_budget=held))


def told(story, **figures):
    return {event.stage: event.text for event in story.observe(reading(**figures), 0)}


def test_each_stage_waits_for_the_worker_to_show_it():
    story = Story(3000, drift_after=1000)
    assert [*told(story)] == [Stage.CERTIFIED]
    assert "90%" in told(story, acts=900, held=100, share_held=0.2)[Stage.ACTING]
    assert [*told(story, acts=901, held=100, share_held=0.02)] == [Stage.DRIFT]
    assert "a further 31%" in told(story, acts=1000, held=100, share_held=0.31)[Stage.STEERING]
    assert [*told(story, acts=1000, held=100, share_held=0.3, alarms=1)] == [Stage.ALARM]

    promoted = {"alarms": 1, "promotions": 1}
    assert told(story, acts=1600, held=500, **promoted) == {
        Stage.RELEARNED: "A new certificate is promoted. Meanwhile 60% were acted on."
    }
    later = {"acts": 2300, "held": 800, **promoted}
    assert told(story, **later) == {}
    assert told(story, **later, settled=True, risk_status="insufficient_data") == {}
    assert story.missing == [Stage.CHECKED]
    assert told(story, **later, settled=True) == {
        Stage.CHECKED: "Acts on 70% of cases, and 3.0% of settled acts were wrong."
    }
    assert told(story, **later | {"promotions": 2}) == {}
    again = told(story, **later | {"alarms": 2, "promotions": 2}, share_held=0.2)
    assert [*again] == [Stage.STEERING, Stage.ALARM]


def test_a_promotion_just_before_the_alarm_is_not_taken_for_the_repair():
    story = Story(3000, drift_after=None)
    told(story)
    assert [*told(story, alarms=1, promotions=1, alarm_at_ms=1)] == [Stage.ALARM]


def test_a_worker_without_a_certificate_is_not_called_certified():
    story = Story(3000, drift_after=None)
    assert told(story, phase=Phase.NO_CERTIFICATE, steering=None) == {}
    assert Stage.DRIFT not in story.stages


def test_the_view_fits_80_by_24_and_shows_a_file_name_as_it_is():
    console = Console(file=io.StringIO(), width=80)
    story = Story(3000, drift_after=0)
    view = TerminalView(console, story, ["[red]name[/].csv", "broker", "metrics"])
    for step in range(200):
        now = reading(600 * step, 400 * step, 0.4, step // 20, step // 21, settled=True)
        view.update(now, story.observe(now, step), step)
    with console.capture() as captured:
        console.print(view)
    lines = captured.get().splitlines()
    assert not story.missing
    assert lines[0] == "[red]name[/].csv"
    assert lines[5:8] == [" 100% " + "░" * 74, "      " + "▇" * 74, "   0% " + "█" * 74]
    assert "Error budget -1,234 errors   cut-off 0.00123   held by steering 40%" in lines
    assert len(lines) < 24
    assert not any("…" in line for line in lines)
