"""The options of the monitor and the lifecycle, as the control log stores them."""

from typing import Literal, Protocol

import msgspec

from grounded_decision.cases.mapping import check_known_when_decided
from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.policy.target import SMALLEST_SHARE
from grounded_decision.policy.weights import Weights

SECOND_MS = 1000
HOUR_MS = 3600 * SECOND_MS
DAY_MS = 24 * HOUR_MS
YEAR_MS = 365 * DAY_MS

DEFAULT_CONFIDENCE = 0.95
_LEAST_TRIALS, _MOST_TRIALS, _ERRORS_IN_A_WINDOW = 500, 10**7, 25


def slice_ms(outcome_window_ms: int, cohort_ms: int) -> int:
    """The run of cohorts that is counted by rung as one. At least 128 make up a long window."""
    return max(1, outcome_window_ms // cohort_ms // 128) * cohort_ms


class _Params(Protocol):
    @property
    def classifier_actions(self) -> tuple[str, ...]: ...


class EventShape(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where the user's events have their fields, and what goes on to the decision."""

    evidence_fields: dict[str, str] = {}
    outcome_fields: dict[str, str] = {}
    # A classifier's, for as long as no params name them.
    actions: tuple[str, ...] = ()
    pass_through: tuple[str, ...] = ()
    copy_headers: tuple[str, ...] = ()

    def actions_under(self, policy: _Params | None) -> tuple[str, ...]:
        """The classifier's actions, or none if the model is no classifier."""
        return (policy.classifier_actions if policy else ()) or self.actions


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    outcome_window_ms: int
    # None stands for the params' own. A start without params needs `max_risk`: one, or by action.
    max_risk: float | dict[str, float] | None = None
    confidence: float | None = None
    weight_by: str | None = None
    weight_cap: float | None = None

    silence_means_correct: tuple[str, ...] = ()
    missing_at_random: bool = False
    audit_rate: float | None = None
    errors_may_reverse: bool = False

    false_alarm_every_ms: int = 10 * YEAR_MS
    alarm: Literal["sequential", "window"] = "sequential"
    # None is as many trials as the target needs.
    window: int | None = None
    cluster_size: int = 1

    steer: Literal["tighten", "both", "off"] = "tighten"
    budget_period_ms: int = 30 * DAY_MS
    max_hold_rate: float | None = None

    # None holds under `steer` off, and else goes on acting, but lifts no hold that has begun.
    on_alarm: Literal["hold", "continue"] | None = None
    relearn: bool = True
    relearn_every_ms: int | None = None
    promote: Literal["auto", "manual"] = "auto"

    events: EventShape = msgspec.field(default_factory=EventShape)

    def __post_init__(self) -> None:
        every, audit = self.relearn_every_ms, self.audit_rate
        risks = [*self.max_risk.values()] if isinstance(self.max_risk, dict) else [self.max_risk]
        rules = (
            (
                0 < self.outcome_window_ms <= 10 * YEAR_MS,
                "--outcome-window must be between 1ms and 10y",
            ),
            (
                risks and all(risk is None or SMALLEST_SHARE <= risk < 1 for risk in risks),
                "--max-risk must lie between 0 and 1: write 0.05 for 5%",
            ),
            (
                self.confidence is None or 0 < self.confidence < 1,
                "--confidence must lie between 0 and 1: write 0.95 for 95%",
            ),
            (
                not isinstance(self.max_risk, dict) or (all(self.max_risk) and len(risks) <= 64),
                "--max-risk must name 1 to 64 actions",
            ),
            (self.weight_by != "", "--weight-by must name a field"),
            (self.weight_by or self.weight_cap is None, "--weight-cap needs --weight-by"),
            (all(self.silence_means_correct), "--silence-means-correct names an empty action"),
            (
                audit is None or 0 < audit <= 1,
                "--audit-rate must be above 0 and at most 1: write 0.02 for 2%",
            ),
            (
                SECOND_MS <= self.false_alarm_every_ms <= 10**6 * YEAR_MS,
                "--false-alarm-every must be between 1s and 1000000y",
            ),
            (self.alarm in ("sequential", "window"), "--alarm must be sequential or window"),
            (
                self.window is None or 1 <= self.window <= _MOST_TRIALS,
                "--window must be between 1 and 10000000 trials",
            ),
            (1 <= self.cluster_size <= 10**6, "--cluster-size must be between 1 and 1000000"),
            (self.steer in ("tighten", "both", "off"), "--steer must be tighten, both or off"),
            (
                SECOND_MS <= self.budget_period_ms <= 10 * YEAR_MS,
                "--budget-period must be between 1s and 10y",
            ),
            (
                self.max_hold_rate is None or 0 <= self.max_hold_rate <= 1,
                "--max-hold-rate must lie between 0 and 1: write 0.3 for 30%",
            ),
            (
                self.max_hold_rate is None or self.steer != "off",
                "--max-hold-rate limits steering, so it contradicts --steer off",
            ),
            (self.on_alarm in (None, "hold", "continue"), "--on-alarm must be hold or continue"),
            (self.promote in ("auto", "manual"), "--promote must be auto or manual"),
            (every is None or self.relearn, "--relearn-every contradicts --relearn off"),
            (
                every is None or 0 < every <= 1000 * YEAR_MS,
                "--relearn-every must be between 1ms and 1000y",
            ),
        )
        for holds, message in rules:
            if not holds:
                raise UserError(message)
        if self.weights:
            check_known_when_decided([self.weight_by])

    @property
    def weights(self) -> Weights | None:
        if self.weight_by is None:
            return None
        return Weights(self.weight_by, self.weight_cap, self.weight_cap is not None)

    def target_for(self, action: str | None, has_its_own: bool) -> float | None:
        """To monitor in place of the params'. One share for all never loosens an action's own."""
        is_shared = not isinstance(self.max_risk, dict)
        return None if has_its_own and is_shared else self.max_risk_of(action)

    def max_risk_of(self, action: str | None) -> float | None:
        """None if it is left to the params."""
        if isinstance(self.max_risk, dict):
            return self.max_risk.get(spell_name(action, self.max_risk))
        return self.max_risk

    def alarm_holds(self, already_holds: bool = False) -> bool:
        if self.on_alarm is None:
            return self.steer == "off" or already_holds
        return self.on_alarm == "hold"

    def window_for(self, max_risk: float) -> int:
        """By default, enough that the upper bound is as tight against any target as against 5%."""
        needed = round(_ERRORS_IN_A_WINDOW / max_risk)
        return self.window or min(max(needed, _LEAST_TRIALS), _MOST_TRIALS)

    @property
    def cohort_ms(self) -> int:
        """The stretch of time whose decisions settle together."""
        return min(max(self.outcome_window_ms // 1000, SECOND_MS), HOUR_MS)

    @property
    def slice_ms(self) -> int:
        return slice_ms(self.outcome_window_ms, self.cohort_ms)

    @property
    def watermark_interval_ms(self) -> int:
        """How often each writer of the ledger says how far it has come."""
        return min(max(self.cohort_ms // 4, 250), 15 * SECOND_MS)
