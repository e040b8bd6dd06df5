"""What each control record does to the state: the table of rules.

A rule first checks its record and raises if it cannot take effect. It then returns the change,
unapplied, so that the command line can ask the same question before it writes.
"""

from collections.abc import Callable
from typing import Any

from grounded_decision.loop.control import alarm_rules, operator_rules, relearning_rules
from grounded_decision.loop.control.rule import Change
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records import control as records

RULES: dict[type[records.Record], Callable[[ControlState, Any], Change]] = {
    records.Configure: operator_rules.configure,
    records.Publish: operator_rules.publish,
    records.Rollback: operator_rules.rollback,
    records.Retire: operator_rules.retire,
    records.Approve: relearning_rules.approve,
    records.Hold: operator_rules.hold,
    records.Resume: operator_rules.resume,
    records.Skip: operator_rules.skip,
    records.Relearn: relearning_rules.relearn,
    records.RetireSource: operator_rules.retire_source,
    records.Alarm: alarm_rules.alarm,
    records.Repaid: alarm_rules.repaid,
    records.EpisodeOpened: relearning_rules.episode_opened,
    records.AttemptStarted: relearning_rules.attempt_started,
    records.AttemptFinished: relearning_rules.attempt_finished,
    records.Promotion: relearning_rules.attempt_certified,
    records.Candidate: relearning_rules.attempt_certified,
}
