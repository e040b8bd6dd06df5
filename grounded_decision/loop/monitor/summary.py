"""Assembles the status from the control state and the monitor's figures."""

from collections.abc import Sequence
from decimal import Decimal
from typing import get_args

from grounded_decision.cases.table import Ints
from grounded_decision.loop.control.lifecycle import SAMPLE_SIZES, Phase, Segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.decide.early_sign import history_hold_rate
from grounded_decision.loop.monitor.label_faults import label_faults, obstacle
from grounded_decision.loop.monitor.outcome_health import OutcomeHealth
from grounded_decision.loop.monitor.segment_risk import Measured, share
from grounded_decision.loop.monitor.status import EpisodeStatus, RiskStatus, SegmentStatus, Status
from grounded_decision.loop.monitor.tally import ACTS, CASES, ERRORS, OUTCOMES, counted, labelled

_WORST_FIRST: tuple[RiskStatus, ...] = get_args(RiskStatus)


def segment_status(
    control: ControlState,
    segment: Segment,
    measured: Measured,
    stale: bool,
    uncounted_error_rate: float,
) -> SegmentStatus:
    target, phase = control.target_of(segment.name), control.phase(segment)
    in_force, weighs = control.params_of(segment.name).values(), control.weight_by is not None
    blocked = obstacle(control, segment, measured)
    upper_bound = min(measured.upper_bound + uncounted_error_rate, 1)
    risk: RiskStatus
    if segment.alarm:
        risk = "above_target"
    elif stale or not target or not measured.window_is_full:
        risk = "insufficient_data"
    elif max(upper_bound, measured.unsettled_lower_bound) <= target.max_risk:
        risk = "within_target"
    else:
        risk = "uncertain"
    if span := measured.error_rate_range:
        span = span[0], min(span[1] + uncounted_error_rate, 1)
    return SegmentStatus(
        name=segment.name,
        phase=phase,
        holding=phase not in (Phase.ACTING, Phase.ACTING_IN_ALARM),
        risk_status=risk,
        target=target.max_risk if target else None,
        observed=measured.observed,
        upper_bound=upper_bound,
        error_rate_range=span,
        uncounted_error_rate=uncounted_error_rate,
        trials=measured.trials,
        lower_bound=measured.lower_bound,
        unsettled_error_rate=measured.unsettled_error_rate,
        act_rate=measured.act_rate,
        history_hold_rate=history_hold_rate([*in_force][-1]) if in_force else None,
        acts_weight=float(measured.weight_totals[0]) if weighs else None,
        errors_weight=float(measured.weight_totals[1]) if weighs else None,
        weight_cap=max(each.weight_cap for each in in_force) or None if weighs else None,
        label_coverage=share(labelled(measured.recent), counted(measured.recent)),
        coverage_cases=int(counted(measured.recent)),
        alarm_at_ms=segment.alarm.at_ms if segment.alarm else None,
        alarms=segment.alarms,
        promotions=segment.promotions,
        episode=_episode_status(segment, measured, stuck=blocked is not None),
        attempts=dict(segment.attempts),
        candidate=control.candidate(segment.name),
        label_faults=label_faults(control, segment, measured, blocked),
    )


def _episode_status(segment: Segment, measured: Measured, stuck: bool) -> EpisodeStatus | None:
    episode = segment.episode
    if episode is None:
        return None
    more = episode.last_number < len(SAMPLE_SIZES)
    return EpisodeStatus(
        cause=episode.cause,
        opened_at_ms=episode.opened_at_ms,
        cases=measured.episode_cases,
        pending_cases=measured.episode_pending,
        attempt=episode.last_number,
        running=episode.running is not None,
        next_attempt_cases=SAMPLE_SIZES[episode.last_number] if more else None,
        stuck=stuck,
    )


def app_status(
    control: ControlState,
    now_ms: int,
    totals: Ints,
    unsettled: Ints,
    health: OutcomeHealth,
    segments: Sequence[SegmentStatus],
) -> Status:
    # A segment without a certificate never acts, so it has no trials and no risk.
    risks = {s.risk_status for s in segments if s.alarm_at_ms or control.certified(s.name)}
    return Status(
        at_ms=now_ms,
        control_offset=control.offset,
        params=control.policy.fingerprint if control.policy else None,
        models={model: policy.fingerprint for model, policy in control.in_force.items()},
        segment_by=control.models.newest.segment_by if control.models else None,
        weight_by=control.weight_by,
        acts_weight=_exact_sum([segment.acts_weight for segment in segments]),
        errors_weight=_exact_sum([segment.errors_weight for segment in segments]),
        max_hold_rate=control.settings.max_hold_rate if control.settings else None,
        risk_status=min(risks, key=_WORST_FIRST.index, default="insufficient_data"),
        cases=int(totals[CASES]),
        acts=int(totals[ACTS]),
        errors=int(totals[ERRORS]),
        outcomes=int(totals[OUTCOMES]),
        alarms=control.alarms,
        promotions=control.promotions,
        late_outcomes=health.late_outcomes,
        unmatched_outcomes=health.unmatched_outcomes,
        pending_cases=int(unsettled[CASES]),
        label_coverage=share(
            sum((s.label_coverage or 0) * s.coverage_cases for s in segments),
            sum(s.coverage_cases for s in segments),
        ),
        settled_through=health.settled_through,
        feed_silence_ms=health.silence_ms,
        heartbeats=health.heartbeats,
        stale=health.stale,
        stale_cause=health.stale_cause,
        clock_ahead_ms=health.clock_ahead_ms,
        sources=health.sources,
        segments=list(segments),
        refused=list(control.refused),
    )


def _exact_sum(weights: list[float | None]) -> float | None:
    """As they are written, so that cents stay cents."""
    return None if None in weights else float(sum(Decimal(repr(each)) for each in weights))
