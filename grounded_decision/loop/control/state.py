"""The state of an app: what its control log amounts to. fold.py applies each record to it."""

from collections import deque
from functools import lru_cache

import msgspec

from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.loop.control.layouts import Layouts
from grounded_decision.loop.control.lifecycle import Phase, Segment
from grounded_decision.loop.control.options import silent_actions
from grounded_decision.loop.control.scale import UNWEIGHTED, Scale
from grounded_decision.loop.control.versions import Version, Versions
from grounded_decision.loop.records.control import Hold
from grounded_decision.loop.records.settings import DEFAULT_CONFIDENCE, EventShape, Settings
from grounded_decision.policy.models import Models, describe_model
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskMeasure, RiskTarget, loosest
from grounded_decision.reasons import BIT, Reason
from grounded_decision.wording import listed

# Checking one takes longer than the rest of a segment's status.
_target = lru_cache(maxsize=256)(RiskTarget)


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
        # Every topic that the app has ever had, with what it was for.
        self.topics_ever: set[tuple[str, str]] = set()
        # The params in force. In a cold start they are None, or blank if the promise needs that.
        self.models: Models | None = None
        # In the params' order. Decisions number them this way from `segmented_since` on.
        self.segments = {"": Segment("", restart=-1, restart_at_ms=0)}
        self.segmented_since = -1
        self.layouts = Layouts(-1, self.segments)
        # By segment, for as long as `layouts` lasts. None have one while no params weigh cases.
        self.scales: dict[str, Scale] = {}
        # Why the params may not act under the settings, as between a lower --max-risk and the
        # params that come with it.
        self.unfit: str | None = None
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
    def in_force(self) -> dict[str, Policy]:
        """By model, the params that have a version. "" is for those that name no model."""
        return self.models.policies if self.models and self.history.listed else {}

    @property
    def policy(self) -> Policy | None:
        """Of the model that came last. All have the same fields, actions and measure."""
        return next(reversed(self.in_force.values()), None)

    @property
    def target(self) -> RiskTarget | None:
        """The loosest of the segments'."""
        targets = [target for name in self.segments if (target := self.target_of(name))]
        return loosest(targets) if targets else None

    def target_of(self, name: str) -> RiskTarget | None:
        """What is monitored: the params' own target, except where the settings name another."""
        models, settings = self.models, self.settings
        own, action = (models.targets[name], models.action_of(name)) if models else (None, None)
        has_its_own = any(learned.action for learned in self.params_of(name).values())
        max_risk = (settings and settings.target_for(action, has_its_own)) or (own and own.max_risk)
        if not max_risk:
            return None
        confidence = (settings and settings.confidence) or (own and own.confidence)
        measure = own.measure if own else RiskMeasure.ERROR_RATE_AMONG_ACTS
        return _target(max_risk, confidence or DEFAULT_CONFIDENCE, measure)

    @property
    def weight_by(self) -> str | None:
        return self.models.weight_by if self.models else None

    def scale_of(self, name: str) -> Scale:
        return self.scales.get(name, UNWEIGHTED)

    @property
    def event_shape(self) -> EventShape:
        return self.settings.events if self.settings else EventShape()

    @property
    def classifier_actions(self) -> tuple[str, ...]:
        return self.event_shape.actions_under(self.models)

    def params_of(self, name: str) -> dict[str, LearnedParameters]:
        """A segment's, by model."""
        return self.models.segments[name] if self.models else {}

    def model_in_force(self, typed: str) -> str:
        if (model := spell_name(typed, self.in_force)) not in self.in_force:
            others = f", only for {listed(self.in_force)}" if self.in_force else ""
            raise UserError(f"no params are in force for {describe_model(model)}{others}")
        return model

    def certified(self, name: str) -> bool:
        return any(learned.certified for learned in self.params_of(name).values())

    def needs_params(self, segment: Segment, model: str | None = None) -> bool:
        """Whether any certified params would be better than those of this model, or of some."""
        is_steered = self.settings and self.settings.steer != "off" and not segment.alarm_holds
        in_force = self.params_of(segment.name)
        certified = [
            learned.certified for name, learned in in_force.items() if model in (None, name)
        ]
        is_due = model is None or model in (segment.refuted_among(in_force) or [model])
        return bool(segment.alarm and is_due and not is_steered) or not all(certified or [False])

    def silent_actions(self, name: str) -> tuple[set[str], set[str]]:
        """Of a segment's actions, those whose silence means correct, and the others."""
        actions = self.models.actions_of(name) if self.models else set()
        silent = actions.intersection(
            silent_actions(self.settings, actions) if self.settings else ()
        )
        return silent, actions - silent

    def audit_adds_to_feed(self, name: str) -> bool:
        """Whether every case counts in spite of --audit-rate: its feed tells of all its acts.

        A segment that also has other actions counts only the sample, which keeps their mix true.
        """
        if self.settings is None or self.settings.audit_rate is None:
            return False
        silent, others = self.silent_actions(name)
        return bool(silent and not others)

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
            Reason.NO_CERTIFICATE: self.unfit,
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
        """Oldest first, ending with the candidates."""
        listed = list(self.history.listed)
        for model, place in {each.model or "": at for at, each in enumerate(listed)}.items():
            listed[place] = msgspec.structs.replace(listed[place], in_force=model in self.in_force)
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
            model=learned.model,
            weight_by=learned.weight_by,
            segment=name,
            act_rate=record.act_rate,
            incumbent_act_rate=record.incumbent_act_rate,
        )
