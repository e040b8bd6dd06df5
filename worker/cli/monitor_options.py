"""The options that `run` and `replay` share."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from grounded_decision.loop.records.settings import YEAR_MS, Settings
from worker.cli.options import Duration, MaxRisk, Share

MILLISECOND = timedelta(milliseconds=1)

TARGET = Parameter(group=Group.create_ordered("Target"))
OUTCOMES = Parameter(group=Group.create_ordered("Outcomes"), negative=())
STEERING = Parameter(group=Group.create_ordered("Steering"))
ALARM = Parameter(group=Group.create_ordered("Alarm"))
REPAIR = Parameter(group=Group.create_ordered("Re-learning"))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class MonitorOptions:
    outcome_window: Annotated[Duration, OUTCOMES]
    """How long after a decision its outcome can still arrive, such as 12h or 60d."""

    max_risk: Annotated[MaxRisk | None, TARGET] = None
    """The highest error rate allowed, such as 5%, 10bp or allow=0.1%,decline=20%. Default: that of
    the params."""

    weight_by: Annotated[str | None, TARGET, Parameter(metavar="FIELD")] = None
    """The rate is the weight of wrong acts over the weight of acts. Default: as the params say."""

    weight_cap: Annotated[float | None, TARGET, Parameter(metavar="N")] = None
    """No params may act on a heavier case. Re-learning uses this cap."""

    confidence: Annotated[Share | None, TARGET] = None
    """Confidence of the upper bound and of re-learning. Default: that of the params, or 0.95."""

    silence_means_correct: Annotated[str, OUTCOMES, Parameter(show_default=False)] = ""
    """Actions, separated by commas, that count as right when acted on and never reported."""

    missing_at_random: Annotated[bool, OUTCOMES] = False
    """Leave out cases that get no outcome, instead of counting them as wrong."""

    audit_rate: Annotated[Share | None, OUTCOMES] = None
    """Mark this share of decisions for you to label. Only those count, except in segments all of
    whose actions are in --silence-means-correct."""

    errors_may_reverse: Annotated[bool, OUTCOMES] = False
    """Alarm on settled outcomes only, since a reported error may be withdrawn."""

    steer: Annotated[Literal["tighten", "both", "off"], STEERING] = "tighten"
    """Keep an error budget, and hold just enough more than the params do. `both` also spends a
    surplus on scores beyond their cut-off. The result is measured, not proved."""

    budget_period: Annotated[Duration, STEERING] = timedelta(days=30)
    """About how long a debt of errors takes to repay, and how long a surplus is kept."""

    max_hold_rate: Annotated[Share | None, STEERING] = None
    """The share of cases that reviewers can take. Steering never takes holds past it."""

    false_alarm_every: Annotated[Duration, ALARM] = 10 * YEAR_MS * MILLISECOND
    """The false-alarm budget: the chance of one within a time t is at most t over this."""

    alarm: Annotated[Literal["sequential", "window"], ALARM] = "sequential"
    """The alarm rule. `window` keeps no false-alarm budget and is there for comparison."""

    window: Annotated[int | None, ALARM] = None
    """The newest settled trials behind the upper bound. Default: 25 / target, at least 500."""

    cluster_size: Annotated[int, ALARM] = 1
    """The most cases that can share one outcome. Re-learning then needs --cluster-by params."""

    on_alarm: Annotated[Literal["hold", "continue"] | None, ALARM] = None
    """Whether an alarm holds every case of its segment. Default: only under --steer off."""

    relearn: Annotated[Literal["on", "off"], REPAIR] = "on"
    """Whether an alarm, or a start without certified params, starts re-learning."""

    relearn_every: Annotated[Duration | None, REPAIR] = None
    """Also start re-learning this often, to act on more cases where that has become safe."""

    promote: Annotated[Literal["auto", "manual"], REPAIR] = "auto"
    """Whether re-learned params take effect at once or wait for `params approve`."""

    def settings(self) -> Settings:
        every = self.relearn_every
        actions = self.silence_means_correct.split(",") if self.silence_means_correct else []
        return Settings(
            outcome_window_ms=self.outcome_window // MILLISECOND,
            max_risk=self.max_risk,
            confidence=self.confidence,
            weight_by=self.weight_by,
            weight_cap=self.weight_cap,
            silence_means_correct=tuple(sorted({action.strip() for action in actions})),
            missing_at_random=self.missing_at_random,
            audit_rate=self.audit_rate,
            errors_may_reverse=self.errors_may_reverse,
            false_alarm_every_ms=self.false_alarm_every // MILLISECOND,
            alarm=self.alarm,
            window=self.window,
            cluster_size=self.cluster_size,
            steer=self.steer,
            budget_period_ms=self.budget_period // MILLISECOND,
            max_hold_rate=self.max_hold_rate,
            on_alarm=self.on_alarm,
            relearn=self.relearn == "on",
            relearn_every_ms=None if every is None else every // MILLISECOND,
            promote=self.promote,
        )
