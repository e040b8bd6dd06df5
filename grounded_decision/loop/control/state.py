"""The state of a deployment: a deterministic fold of its control log.

Invariants:
- Only a promotion or an operator clears an alarm, and only an operator lifts a hold.
- In one episode an attempt number is started once, with one sample, and finished once.
- A monitor record is ignored if an operator's record, or an alarm of its segment, came after the
  offset it was based on.
- A record that is refused changes nothing. One of a newer format holds everything.

The rule for each kind of record is in transitions.py.
"""

from collections import deque
from collections.abc import Callable

import msgspec

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.control import transitions
from grounded_decision.loop.control.lifecycle import Phase, Segment
from grounded_decision.loop.control.versions import Version, Versions
from grounded_decision.loop.records.control import (
    AnyRecord,
    Hold,
    MonitorRecord,
    decode_record,
)
from grounded_decision.loop.records.settings import DEFAULT_CONFIDENCE, Settings
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskMeasure, RiskTarget
from grounded_decision.reasons import BIT, Reason


class Refused(msgspec.Struct, frozen=True):
    offset: int
    why: str


class ControlState:
    def __init__(self) -> None:
        self.offset = -1
        # Deciders stamp this on each decision, so "decided after" is a comparison of offsets.
        self.activation = -1
        self.settings: Settings | None = None
        self.audit_key = ""
        self.topics: dict[str, str] = {}
        # The settings and topics as users type them.
        self.options: dict[str, str] = {}
        self.policy: Policy | None = None
        # In the policy's order. Decisions number them this way from `segmented_since` on.
        self.segments = {"": Segment("", restart=-1, restart_at_ms=0)}
        self.segmented_since = -1
        # By segment, with None for a hold on all.
        self.operator_holds: dict[str | None, Hold] = {}
        self.history = Versions()
        self.alarms = 0
        self.promotions = 0
        # The latest only. Repeats and out-of-date monitor records are normal and not listed.
        self.refused: deque[Refused] = deque(maxlen=20)
        self.newer_format: Refused | None = None

    def apply(self, offset: int, payload: bytes) -> None:
        if offset <= self.offset:
            return
        self.offset = offset
        if self.newer_format:
            return
        try:
            record = decode_record(payload or b"")
            change = self._change(record)
        except transitions.NoEffect:
            return
        except UserError as error:
            self.refused.append(Refused(offset, str(error)))
            if isinstance(error, NewerFormatError):
                self.newer_format, self.activation = self.refused[-1], offset
            return
        change()
        if not isinstance(record, MonitorRecord):
            for segment in self.segments.values():
                segment.barrier = offset

    def refusal(self, record: AnyRecord) -> str | None:
        """Why this record would have no effect now, or None if it would have one."""
        if self.newer_format:
            return f"the control log has a record that cannot be read: {self.newer_format.why}"
        try:
            self._change(record)
        except UserError as error:
            return str(error)
        return None

    def _change(self, record: AnyRecord) -> Callable[[], None]:
        return transitions.RULES[type(record)](self, record)

    @property
    def target(self) -> RiskTarget | None:
        """What is monitored: the params' own target, except where the settings name another."""
        own = self.policy.target if self.policy else None
        settings = self.settings
        max_risk = (settings and settings.max_risk) or (own and own.max_risk)
        if not max_risk:
            return None
        confidence = (settings and settings.confidence) or (own and own.confidence)
        measure = own.measure if own else RiskMeasure.ERROR_RATE_AMONG_ACTS
        return RiskTarget(max_risk, confidence or DEFAULT_CONFIDENCE, measure)

    def certified(self, name: str) -> bool:
        return self.policy is not None and self.policy.segments[name].certified

    def needs_params(self, segment: Segment) -> bool:
        """Whether any certified params would be better than those in force."""
        return segment.alarm is not None or not self.certified(segment.name)

    def operator_hold(self, name: str) -> Hold | None:
        return self.operator_holds.get(None) or self.operator_holds.get(name)

    def holds(self) -> list[int]:
        """For each segment, the reasons for which all its cases are held, as a mask."""
        return [self._hold(segment) for segment in self.segments.values()]

    def _hold(self, segment: Segment) -> int:
        by_operator = self.newer_format or self.operator_hold(segment.name)
        by_alarm = segment.alarm and not (self.settings and self.settings.on_alarm == "continue")
        return (BIT[Reason.OPERATOR_HOLD] if by_operator else 0) | (
            BIT[Reason.RISK_ABOVE_TARGET] if by_alarm else 0
        )

    def phase(self, segment: Segment) -> Phase:
        if mask := self._hold(segment):
            return Phase.OPERATOR_HOLD if mask & BIT[Reason.OPERATOR_HOLD] else Phase.ALARM_HOLD
        if not self.certified(segment.name):
            return Phase.NO_CERTIFICATE
        return Phase.ACTING_IN_ALARM if segment.alarm else Phase.ACTING

    @property
    def versions(self) -> list[Version]:
        """Oldest first, ending with the one in force and then the candidates."""
        listed = list(self.history.listed)
        if listed:
            listed[-1] = msgspec.structs.replace(listed[-1], in_force=True)
        return listed + [
            candidate for name in self.segments if (candidate := self.candidate(name)) is not None
        ]

    def candidate(self, name: str) -> Version | None:
        episode = self.segments[name].episode
        if episode is None or episode.candidate is None:
            return None
        record, learned = episode.candidate
        return Version(
            fingerprint=learned.fingerprint,
            offset=record.based_on,
            at_ms=record.at_ms,
            by=record.by,
            origin="candidate",
            certified=True,
            segment=name,
            act_rate=record.act_rate,
            incumbent_act_rate=record.incumbent_act_rate,
        )
