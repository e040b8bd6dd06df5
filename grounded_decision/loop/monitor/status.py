"""What the monitor reports, ready for JSON. Times are in ms, and None means no data yet."""

from typing import Literal

import msgspec

from grounded_decision.loop.control.lifecycle import Cause, Phase
from grounded_decision.loop.control.state import Refused
from grounded_decision.loop.control.versions import Version
from grounded_decision.loop.steer.status import SteeringStatus

# Worst first.
RiskStatus = Literal["above_target", "insufficient_data", "uncertain", "within_target"]
# What settling waits for.
StaleCause = Literal["clock", "join", "feed"]


class LabelFault(msgspec.Struct, frozen=True):
    """Something in the labels or the options that keeps the loop from working."""

    cause: Literal[
        "unknown_clusters",
        "attempts_used_up",
        "unlabelled_holds",
        "uneven_labels",
        "no_outcomes",
        "only_silence",
        "only_errors",
        "only_errors_so_far",
        "only_holds_unlabelled",
        "unlabelled",
    ]
    # Of the cases in question, those without an outcome.
    share: float = 0.0
    may_be_chance: bool = False
    # Those in question, where it is not all.
    actions: tuple[str, ...] = ()


class SourceStatus(msgspec.Struct, frozen=True):
    """A sender of heartbeats. The one that gives no name has ""."""

    name: str
    complete_through_ms: int | None
    silent: bool


class EpisodeStatus(msgspec.Struct, frozen=True, kw_only=True):
    cause: Cause
    opened_at_ms: int
    # Cases decided since it opened: those that re-learning can use, and those yet to settle.
    cases: int
    pending_cases: int
    # The number of the last attempt started.
    attempt: int
    running: bool
    # The cases that the next attempt needs. None after the last.
    next_attempt_cases: int | None
    # It has to succeed before the segment can act, and cannot unless someone steps in.
    stuck: bool


class SegmentStatus(msgspec.Struct, frozen=True, kw_only=True):
    # "" without segments.
    name: str
    phase: Phase
    holding: bool
    risk_status: RiskStatus
    target: float | None
    # Over the newest settled trials, whose number is `trials`. With weights every rate is by
    # weight, and a case is as many trials as its weight is of the cap.
    observed: float | None
    upper_bound: float
    trials: int
    # The rate among those trials if every missing outcome was right, and if every one was wrong
    # and `uncounted_error_rate` applies.
    error_rate_range: tuple[float, float] | None = None
    # Errors that came late or found no case, as a share of the acts that settled meanwhile. The
    # upper bound includes it.
    uncounted_error_rate: float = 0.0
    # Of the worst recent stretch, unsettled cohorts included, so it can exceed the upper bound.
    lower_bound: float
    # Errors reported so far over all unsettled trials. It can only understate the rate.
    unsettled_error_rate: float | None
    # Over the newest cases, settled or not.
    act_rate: float | None
    # What the params' checks held of the history that they were learned from.
    history_hold_rate: float | None = None
    # Of the newest settled cases, whose number is `coverage_cases`.
    label_coverage: float | None
    coverage_cases: int
    # Only with weights: of all acts and of the wrong ones, unsettled cases included; and the
    # heaviest case that any model's params act on.
    acts_weight: float | None = None
    errors_weight: float | None = None
    weight_cap: float | None = None
    alarm_at_ms: int | None
    alarms: int
    promotions: int
    episode: EpisodeStatus | None
    # Finished attempts: promoted, candidate, uncertified, no_gain, refused, abandoned, failed.
    attempts: dict[str, int]
    candidate: Version | None
    # None under --steer off, and without a certificate.
    steering: SteeringStatus | None = None
    label_faults: list[LabelFault] = []
    # `explain` adds these. Plain sentences: why it holds, what re-learning waits for, what to do.
    notes: list[str] = []
    # Those of the notes that call for a change to the labels or the options.
    remedies: list[str] = []


class Status(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    at_ms: int
    control_offset: int
    # Of the model that came last, and then of each model. "" is for params that name none.
    params: str | None
    models: dict[str, str] = {}
    segment_by: str | None
    weight_by: str | None = None
    max_hold_rate: float | None = None
    # The worst among the segments that have a certificate.
    risk_status: RiskStatus

    # Since the start, unsettled cases included.
    cases: int
    acts: int
    errors: int
    outcomes: int
    alarms: int
    promotions: int
    late_outcomes: int
    unmatched_outcomes: int
    # Only with weights: the sums of the segments'.
    acts_weight: float | None = None
    errors_weight: float | None = None

    # Cases whose cohort has not settled.
    pending_cases: int
    label_coverage: float | None
    settled_through: int
    # How long since the outcome feed last showed life.
    feed_silence_ms: int | None
    heartbeats: bool
    # Settling is overdue, so the bounds say nothing of the present.
    stale: bool
    stale_cause: StaleCause | None = None
    # How far settling or a watermark is in the future, if that is the cause.
    clock_ahead_ms: int = 0
    sources: list[SourceStatus] = []

    segments: list[SegmentStatus]
    refused: list[Refused]
    # `explain` adds plain sentences on the deployment as a whole.
    notes: list[str] = []
