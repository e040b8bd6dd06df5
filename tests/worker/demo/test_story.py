"""The stages follow the worker's readings, and the view fits a small terminal."""

import io
from collections import Counter
from types import SimpleNamespace

from rich.console import Console

from grounded_decision.loop.control.lifecycle import Phase
from worker.demo.readings import Reading
from worker.demo.story import Stage, Story
from worker.demo.view import View


def reading(acts=0, held=0, alarms=0, promotions=0, phase=Phase.ACTING):
    """`held` are the holds for an alarm."""
    segment = SimpleNamespace(
        phase=phase,
        holding=False,
        target=0.05,
        lower_bound=0.06,
        alarm_at_ms=1 if alarms > promotions else None,
        unsettled_error_rate=0.2,
        observed=0.03,
        upper_bound=0.04,
        trials=500,
    )
    totals = {"cases": acts + held, "acts": acts, "errors": 0, "outcomes": 0}
    status = SimpleNamespace(
        segments=[segment], alarms=alarms, promotions=promotions, params="params@0123", **totals
    )
    return Reading(status, Counter(act=acts, hold=held), Counter(risk_above_target=held))


def stages(story, **figures):
    return [event.stage for event in story.observe(reading(**figures), 0)]


def test_each_stage_waits_for_the_worker_to_show_it():
    story = Story(3000, drift_after=1000)
    assert stages(story) == [Stage.CERTIFIED]
    assert stages(story, acts=1000) == [Stage.ACTING]
    assert stages(story, acts=1001) == [Stage.DRIFT]
    assert stages(story, acts=9000) == []
    assert stages(story, acts=9000, alarms=1) == [Stage.ALARM]
    assert stages(story, acts=9000, alarms=1, held=1) == [Stage.HOLDING]
    assert stages(story, acts=9000, alarms=1, held=900, promotions=1) == [Stage.RELEARNED]
    assert stages(story, acts=9000, alarms=1, held=2000, promotions=1) == []
    assert story.missing == [Stage.ACTING_AGAIN]
    assert stages(story, acts=9300, alarms=1, held=2000, promotions=1) == [Stage.ACTING_AGAIN]
    assert stages(story, acts=9500, alarms=1, held=2000, promotions=2) == []
    assert stages(story, acts=9900, alarms=2, held=2001, promotions=2) == [
        Stage.ALARM,
        Stage.HOLDING,
    ]


def test_a_worker_without_a_certificate_is_not_called_certified():
    story = Story(3000, drift_after=None)
    assert stages(story, phase=Phase.NO_CERTIFICATE) == []
    assert Stage.DRIFT not in story.stages


def test_the_view_fits_80_by_24_and_shows_a_file_name_as_it_is():
    console = Console(file=io.StringIO(), width=80)
    story = Story(3000, drift_after=0)
    view = View(console, story, ["[red]name[/].csv", "broker", "metrics"])
    for step in range(200):
        now = reading(acts=400 * step, held=step, alarms=step // 9, promotions=step // 10)
        view.update(now, story.observe(now, step), step)
    with console.capture() as captured:
        console.print(view)
    lines = captured.get().splitlines()
    assert lines[0] == "[red]name[/].csv"
    assert len(lines) < 24
    assert not any("…" in line for line in lines)
