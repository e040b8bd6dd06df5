"""The rules for raising an alarm, and for clearing one whose errors are repaid."""

from grounded_decision.loop.control.relearning_rules import open_repairs
from grounded_decision.loop.control.rule import Change, NoEffect, current_segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records import control as records


def alarm(state: ControlState, record: records.Alarm) -> Change:
    segment = current_segment(state, record)
    if segment.alarm or record.based_on < segment.restart:
        raise NoEffect("the alarm is a repeat")

    def change() -> None:
        segment.alarm, segment.episode = record, None
        segment.alarm_holds = state.settings is None or state.settings.alarm_holds()
        in_force = state.params_of(segment.name)
        segment.refuted = {m: each.fingerprint for m, each in in_force.items() if each.certified}
        segment.barrier = state.activation = state.offset
        segment.alarms += 1
        state.alarms += 1
        open_repairs(state, record)

    return change


def repaid(state: ControlState, record: records.Repaid) -> Change:
    segment = current_segment(state, record)
    if segment.alarm is None or segment.alarm_holds:
        raise NoEffect("there is no alarm that steering can clear")

    def change() -> None:
        state.activation = state.offset
        segment.start_afresh(state.offset, record.at_ms)

    return change
