"""What a replay found, and its summary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import UNKNOWN, Bools, Floats, History, Ints, Rows
from grounded_decision.gate import Gate, invalid_evidence
from grounded_decision.loop.control.lifecycle import SAMPLE_SIZES
from grounded_decision.loop.control.options import silent_actions
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.segment_risk import share
from grounded_decision.loop.monitor.status import Status
from grounded_decision.loop.records.control import Alarm, AnyRecord, Certified, Repaid
from grounded_decision.loop.records.settings import Settings
from grounded_decision.loop.steer.status import SteeringStatus
from grounded_decision.policy.checks import is_weight
from grounded_decision.policy.models import Params
from grounded_decision.policy.target import RiskTarget, loosest
from grounded_decision.reasons import BIT, Reason
from grounded_decision.replay.hindsight import best_fixed_cutoff
from grounded_decision.wording import percent

# With fewer, the upper bound says only that little is known, and would dominate a chart.
_FEWEST_TRIALS = 100


@dataclass(frozen=True, slots=True)
class Bounds:
    """What the monitor showed at one moment, by segment. NaN where it had too few trials."""

    at_ms: int
    lower: list[float]
    upper: list[float]
    steering: list[SteeringStatus | None]

    @classmethod
    def of(cls, status: Status) -> Self:
        return cls(
            status.at_ms,
            [segment.lower_bound for segment in status.segments],
            [s.upper_bound if s.trials >= _FEWEST_TRIALS else np.nan for s in status.segments],
            [segment.steering for segment in status.segments],
        )


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """In hindsight: by every outcome in the file, whether or not the loop heard of it in time."""

    cases: int
    acts: int
    errors: int
    outcomes: int
    act_rate: float | None
    # Only with weights, by which the next two then go.
    acts_weight: float | None = None
    errors_weight: float | None = None
    # By the target's measure, taking acts that have no outcome to be like those that have.
    error_rate: float | None
    # If every act that has no outcome was right, and if every one was wrong.
    error_rate_range: tuple[float, float] | None


class Event(msgspec.Struct, frozen=True, kw_only=True):
    at_ms: int
    kind: Literal["alarm", "repaid", "promotion"]
    segment: str
    detail: str


class SegmentSummary(Score, frozen=True, kw_only=True):
    name: str
    max_risk: float
    alarms: int
    promotions: int
    frozen: Score | None
    best_fixed: Score
    # Of the last model. None if no cut-off would have kept the target.
    best_fixed_cutoff: float | None
    held_by_steering: int
    # Once the last outcome was in.
    steering: SteeringStatus | None


class Summary(Score, frozen=True, kw_only=True):
    """The object that `replay --json` prints."""

    alarms: int
    promotions: int
    late_outcomes: int
    # The loosest, where actions have their own.
    max_risk: float
    measure: str
    weight_by: str | None = None
    # The first params, never replaced and never held. None after a cold start.
    frozen: Score | None
    # Under each segment's best single cut-off on the score, chosen in hindsight.
    best_fixed: Score
    held_by_steering: int
    segments: list[SegmentSummary]
    events: list[Event]
    # The params in force at the end.
    params: str | None
    # `explain` adds these.
    notes: list[str] = []


@dataclass(frozen=True, kw_only=True)
class Replay:
    # In time order, as are the next two.
    history: History
    segment: NDArray[np.int16]
    reasons: NDArray[np.uint16]
    settings: Settings
    initial: Params | None
    # The control log, and the state and status at its end.
    log: list[AnyRecord]
    control: ControlState
    status: Status
    late_outcomes: int
    held_outcomes: bool
    steps: int
    bounds: list[Bounds]

    @cached_property
    def acted(self) -> Bools:
        acted: Bools = self.reasons == 0
        return acted

    @cached_property
    def held_by_steering(self) -> Bools:
        held: Bools = self.reasons == BIT[Reason.ERROR_BUDGET]
        return held

    def held_for(self, reason: Reason) -> int:
        return int(np.count_nonzero(self.reasons & BIT[reason]))

    @property
    def target(self) -> RiskTarget:
        """The loosest, where actions have their own."""
        return loosest(map(self.target_of, self.control.segments))

    def target_of(self, segment: str) -> RiskTarget:
        target = self.control.target_of(segment)
        assert target is not None
        return target

    @cached_property
    def weights(self) -> Floats:
        """0 for a case that has no valid one, and so is never acted on."""
        weights = self.history.cases.weights(self.control.weight_by)
        return np.where(is_weight(weights), weights, 0)

    @cached_property
    def frozen_acted(self) -> Bools | None:
        if self.initial is None:
            return None
        acted: Bools = Gate(self.initial).reasons(self.history.cases) == 0
        return acted

    @cached_property
    def known(self) -> Bools:
        """The cases whose outcome is known if they are acted on."""
        actions = self.history.cases.actions
        silent = actions.isin(silent_actions(self.settings, actions.names))
        known: Bools = (self.history.action_was_correct != UNKNOWN) | silent
        return known

    def errors_and_trials(self, acted: Bools, rows: Rows, starts: Ints) -> tuple[Floats, Floats]:
        """For each stretch of the rows, from one of `starts` to the next."""
        acted, correct = acted[rows], self.history.action_was_correct[rows]
        known, weights = self.known[rows], self.weights[rows]
        errors, labelled, acts, cases = (
            np.add.reduceat(weights * flags, starts)
            for flags in (acted & (correct == 0), acted & known, acted, True)
        )
        if not self.target.counts_holds:
            return errors, labelled
        # Holds are thinned as the acts were, or sparse labels would dilute the rate.
        return errors, np.where(acts > 0, cases * labelled / np.where(acts > 0, acts, 1), cases)

    def score(self, acted: Bools, rows: Rows) -> Score:
        cases, acts = len(acted[rows]), int(acted[rows].sum())
        errors, trials = self.errors_and_trials(acted, rows, np.zeros(min(cases, 1), np.int64))
        weights, weighs = self.weights[rows], self.control.weight_by is not None
        of_acts, wrong = float(weights[acted[rows]].sum()), float(errors.sum())
        unknown = float(weights[acted[rows] & ~self.known[rows]].sum())
        whole = float(weights.sum()) if self.target.counts_holds else of_acts
        return Score(
            cases=cases,
            acts=acts,
            errors=int((acted[rows] & (self.history.action_was_correct[rows] == 0)).sum()),
            acts_weight=float(f"{of_acts:.13g}") if weighs else None,
            errors_weight=float(f"{wrong:.13g}") if weighs else None,
            outcomes=int((self.history.action_was_correct[rows] != UNKNOWN).sum()),
            act_rate=share(acts, cases),
            error_rate=share(errors.sum(), trials.sum()),
            error_rate_range=(wrong / whole, min((wrong + unknown) / whole, 1)) if whole else None,
        )

    @cached_property
    def summary(self) -> Summary:
        frozen, everything = self.frozen_acted, slice(None)
        cases, wrong = self.history.cases, self.history.action_was_correct == 0
        invalid = invalid_evidence(cases) | ~is_weight(cases.weights(self.control.weight_by))
        scores = np.where(invalid, np.nan, cases.column("label_score"))
        models = np.full(
            len(cases), 0 if self.initial is None else Gate(self.initial).model_of(cases)
        )
        segments, best = [], np.zeros(len(scores), bool)
        for index, segment in enumerate(self.status.segments):
            rows = np.flatnonzero(self.segment == index)
            target, cutoff = self.target_of(segment.name), -np.inf
            # Each model's scores have a scale of their own.
            for model in np.flatnonzero(np.bincount(models[rows] + 1)[1:]):
                own = rows[models[rows] == model]
                seen = wrong[own], self.known[own]
                cutoff = best_fixed_cutoff(scores[own], *seen, target, self.weights[own])
                best[own] = scores[own] <= cutoff
            segments.append(
                SegmentSummary(
                    **msgspec.structs.asdict(self.score(self.acted, rows)),
                    name=segment.name,
                    max_risk=target.max_risk,
                    alarms=segment.alarms,
                    promotions=segment.promotions,
                    frozen=None if frozen is None else self.score(frozen, rows),
                    best_fixed=self.score(best, rows),
                    best_fixed_cutoff=cutoff if cutoff > -np.inf else None,
                    held_by_steering=int(self.held_by_steering[rows].sum()),
                    steering=segment.steering,
                )
            )
        return Summary(
            **msgspec.structs.asdict(self.score(self.acted, everything)),
            alarms=self.status.alarms,
            promotions=self.status.promotions,
            late_outcomes=self.late_outcomes,
            max_risk=self.target.max_risk,
            measure=self.target.measure,
            weight_by=self.control.weight_by,
            frozen=None if frozen is None else self.score(frozen, everything),
            best_fixed=self.score(best, everything),
            held_by_steering=int(self.held_by_steering.sum()),
            segments=segments,
            events=[
                _event(each) for each in self.log if isinstance(each, Alarm | Repaid | Certified)
            ],
            params=self.status.params,
        )


def _event(record: Alarm | Repaid | Certified) -> Event:
    if isinstance(record, Repaid):
        detail = "The error budget was out of debt again, so the alarm cleared."
        return Event(at_ms=record.at_ms, kind="repaid", segment=record.segment, detail=detail)
    if isinstance(record, Alarm):
        detail = f"The error rate was shown to be at least {percent(record.lower_bound)}."
        return Event(at_ms=record.at_ms, kind="alarm", segment=record.segment, detail=detail)
    before = record.incumbent_act_rate
    detail = (
        f"Attempt {record.number} certified new params on {SAMPLE_SIZES[record.number - 1]:,} "
        f"cases. They act on {percent(record.act_rate)} of those"
        + (f", where the old ones act on {percent(before)}." if before else ".")
    )
    return Event(at_ms=record.at_ms, kind="promotion", segment=record.segment, detail=detail)
