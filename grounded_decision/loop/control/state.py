"""The state of an app: what its control log amounts to. fold.py applies each record to it."""

from collections import deque

import msgspec

from grounded_decision.loop.control.layouts import Layouts
from grounded_decision.loop.control.lifecycle import Phase, Segment
from grounded_decision.loop.control.versions import Version, Versions
from grounded_decision.loop.records.control import (
    Hold,
)
from grounded_decision.loop.records.settings import DEFAULT_CONFIDENCE, EventShape, Settings
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskMeasure, RiskTarget
from grounded_decision.reasons import BIT, Reason


class Refused(msgspec.Struct, frozen=True):
    offset: int
    why: str


def above_max_risk(policy: Policy | None, settings: Settings | None) -> str | None:
    """Why these params may not act under these settings, if they may not."""
    if not (policy and settings and settings.max_risk):
        return None
    if policy.target.max_risk <= settings.max_risk:
        return None
    return (
        f"{policy.fingerprint} was learned for a risk of {policy.target.max_risk:g}, above "
        f"--max-risk {settings.max_risk:g}: learn again with that target, or run without --max-risk"
    )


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
        # Every topic that the app has ever had, with what it was for.
        self.topics_ever: set[tuple[str, str]] = set()
        self.policy: Policy | None = None
        # In the policy's order. Decisions number them this way from `segmented_since` on.
        self.segments = {"": Segment("", restart=-1, restart_at_ms=0)}
        self.segmented_since = -1
        self.layouts = Layouts(-1, self.segments)
        # Sources of heartbeats, and when each was retired.
        self.retired_sources: dict[str, int] = {}
        # By segment, with None for a hold on all.
        self.operator_holds: dict[str | None, Hold] = {}
        self.history = Versions()
        self.alarms = 0
        self.promotions = 0
        # The latest only. Repeats and out-of-date monitor records are normal and not listed.
        self.refused: deque[Refused] = deque(maxlen=20)
        # A record of a later release, and those after it, which wait with their offsets.
        self.newer_format: Refused | None = None
        self.waiting: list[tuple[int, bytes]] = []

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

    @property
    def event_shape(self) -> EventShape:
        return self.settings.events if self.settings else EventShape()

    @property
    def classifier_actions(self) -> tuple[str, ...]:
        return self.event_shape.actions_under(self.policy)

    def certified(self, name: str) -> bool:
        return self.policy is not None and self.policy.segments[name].certified

    def needs_params(self, segment: Segment) -> bool:
        """Whether any certified params would be better than those in force."""
        is_steered = self.settings and self.settings.steer != "off" and not segment.alarm_holds
        return bool(segment.alarm and not is_steered) or not self.certified(segment.name)

    def operator_hold(self, name: str) -> Hold | None:
        return self.operator_holds.get(None) or self.operator_holds.get(name)

    def holds(self) -> list[int]:
        """For each segment, the reasons for which all its cases are held, as a mask."""
        return [self._hold(segment) for segment in self.segments.values()]

    def _hold(self, segment: Segment) -> int:
        by_operator = self.newer_format or self.operator_hold(segment.name)
        reasons = {
            Reason.OPERATOR_HOLD: by_operator,
            Reason.RISK_ABOVE_TARGET: segment.alarm_holds,
            # As between a lower --max-risk and the params that come with it.
            Reason.NO_CERTIFICATE: above_max_risk(self.policy, self.settings),
        }
        return sum(BIT[reason] for reason, applies in reasons.items() if applies)

    def phase(self, segment: Segment) -> Phase:
        mask = self._hold(segment)
        if mask & BIT[Reason.OPERATOR_HOLD]:
            return Phase.OPERATOR_HOLD
        if mask & BIT[Reason.RISK_ABOVE_TARGET]:
            return Phase.ALARM_HOLD
        if mask or not self.certified(segment.name):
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
