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
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskTarget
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
    alarms: int
    promotions: int
    frozen: Score | None
    best_fixed: Score
    # None if no cut-off would have kept the target.
    best_fixed_cutoff: float | None
    held_by_steering: int
    # Once the last outcome was in.
    steering: SteeringStatus | None


class Summary(Score, frozen=True, kw_only=True):
    """The object that `replay --json` prints."""

    alarms: int
    promotions: int
    late_outcomes: int
    max_risk: float
    measure: str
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
    # In time order, as are the next three.
    history: History
    segment: NDArray[np.int16]
    acted: Bools
    held_by_steering: Bools
    settings: Settings
    initial: Policy | None
    # The control log, and the state and status at its end.
    log: list[AnyRecord]
    control: ControlState
    status: Status
    late_outcomes: int
    held_outcomes: bool
    steps: int
    bounds: list[Bounds]

    @property
    def target(self) -> RiskTarget:
        target = self.control.target
        assert target is not None
        return target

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

    def errors_and_trials(self, acted: Bools, rows: Rows, starts: Ints) -> tuple[Ints, Floats]:
        """For each stretch of the rows, from one of `starts` to the next."""
        acted, correct = acted[rows], self.history.action_was_correct[rows]
        known = self.known[rows]
        errors, labelled, acts = (
            np.add.reduceat(flags, starts, dtype=np.int64)
            for flags in (acted & (correct == 0), acted & known, acted)
        )
        if not self.target.counts_holds:
            return errors, labelled.astype(np.float64)
        # Holds are thinned as the acts were, or sparse labels would dilute the rate.
        cases = np.diff(starts, append=len(acted))
        return errors, np.where(acts > 0, cases * labelled / np.maximum(acts, 1), cases)

    def score(self, acted: Bools, rows: Rows) -> Score:
        cases, acts = len(acted[rows]), int(acted[rows].sum())
        errors, trials = self.errors_and_trials(acted, rows, np.zeros(min(cases, 1), np.int64))
        wrong, unknown = int(errors.sum()), int((acted[rows] & ~self.known[rows]).sum())
        whole = cases if self.target.counts_holds else acts
        return Score(
            cases=cases,
            acts=acts,
            errors=wrong,
            outcomes=int((self.history.action_was_correct[rows] != UNKNOWN).sum()),
            act_rate=share(acts, cases),
            error_rate=share(errors.sum(), trials.sum()),
            error_rate_range=(wrong / whole, (wrong + unknown) / whole) if whole else None,
        )

    @cached_property
    def summary(self) -> Summary:
        frozen, everything = self.frozen_acted, slice(None)
        cases, wrong = self.history.cases, self.history.action_was_correct == 0
        scores = np.where(invalid_evidence(cases), np.nan, cases.column("label_score"))
        segments, best = [], np.zeros(len(scores), bool)
        for index, segment in enumerate(self.status.segments):
            rows = np.flatnonzero(self.segment == index)
            cutoff = best_fixed_cutoff(scores[rows], wrong[rows], self.known[rows], self.target)
            best[rows] = scores[rows] <= cutoff
            segments.append(
                SegmentSummary(
                    **msgspec.structs.asdict(self.score(self.acted, rows)),
                    name=segment.name,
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
