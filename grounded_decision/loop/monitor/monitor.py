"""The monitor role's logic: counts and the control state in, control records and status out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from grounded_decision.cases.table import Ints
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.alarm import RiskCriteria
from grounded_decision.loop.monitor.outcome_health import OutcomeHealth
from grounded_decision.loop.monitor.segment_risk import (
    Measured,
    OpenCohorts,
    RiskEvidence,
    SegmentRisk,
    share,
)
from grounded_decision.loop.monitor.snapshot import SNAPSHOTS, SettledRisk
from grounded_decision.loop.monitor.status import Status
from grounded_decision.loop.monitor.summary import app_status, segment_status
from grounded_decision.loop.monitor.tally import OpenTallies
from grounded_decision.loop.monitor.uncounted import LateErrors
from grounded_decision.loop.records.control import Alarm, AnyRecord, EpisodeOpened
from grounded_decision.loop.records.counts import UNSEEN_SEGMENT, Counts, Progress, SliceCounts
from grounded_decision.loop.records.cutoffs import Cutoffs
from grounded_decision.loop.relearn.attempt import Attempt, due_attempt
from grounded_decision.loop.steer.steering import Steering


@dataclass(slots=True)
class _Derived:
    """One segment's results, kept until its counts or the control state change."""

    unsettled: OpenCohorts
    exceeds_target: bool | None = None
    measured: Measured | None = None


class Monitor:
    """The control state passed in must be at least as new as any activation in the counts."""

    def __init__(self, partitions: int, snapshot: bytes | None = None) -> None:
        self._settled = SettledRisk() if snapshot is None else SNAPSHOTS.decode(snapshot)
        self._open = OpenTallies(partitions)
        self._late_errors = LateErrors()
        self._steering = Steering(self._settled.steering)
        self._progress = [Progress()] * partitions
        # By segment. Empty while there is no target.
        self._criteria: list[RiskCriteria] = []
        self._followed: int | None = None
        self._derived: dict[int, _Derived] = {}
        self._last_lower_bound: dict[int, float] = {}

    @property
    def settled_through(self) -> int:
        return self._settled.through

    @property
    def totals(self) -> Ints:
        """A tally of every case since the start."""
        return self._settled.totals + self._open.total

    def update(
        self,
        partition: int,
        counts: Counts,
        progress: Progress | None = None,
        slices: Sequence[SliceCounts] = (),
    ) -> None:
        """Take a partition's newest absolute counts, and then its progress."""
        if not (is_open := counts["cohort"] > self._settled.through).all():
            counts = counts.compress(is_open)
        if len(counts):
            self._open.upsert(partition, counts)
            numbers = self._open.renumber(counts["activation"], counts["segment"])
            for index in np.flatnonzero(np.bincount(numbers - UNSEEN_SEGMENT)).tolist():
                self._derived.pop(index + UNSEEN_SEGMENT, None)
        self._late_errors.update(partition, slices)
        self._steering.update(partition, [s for s in slices if s.end > self._settled.through])
        if progress is not None:
            self._progress[partition] = progress

    def step(self, control: ControlState, now_ms: int) -> list[AnyRecord]:
        """Fold what has settled, and return the records that the control log still lacks."""
        criteria = self._follow(control)
        if control.settings is None or control.newer_format:
            return []
        self._settle(control, criteria)
        self._steering.step(control, self._settled.through, self._progress)
        if not criteria:
            return []
        records: list[AnyRecord] = []
        for index, segment in enumerate(control.segments.values()):
            if segment.alarm is None and self._exceeds_target(index, criteria[index]):
                lower = self.lower_bound(control, index)
                records.append(
                    Alarm(
                        at_ms=now_ms,
                        based_on=control.offset,
                        segment=segment.name,
                        lower_bound=lower,
                    )
                )
            elif segment.due_for_schedule(control.settings.relearn_every_ms, now_ms):
                records.append(
                    EpisodeOpened(at_ms=now_ms, based_on=control.offset, segment=segment.name)
                )
            elif record := self._steering.due_record(control, segment, now_ms):
                records.append(record)
        return records

    def cutoffs(self, now_ms: int) -> Cutoffs:
        return Cutoffs(now_ms, self._steering.cutoffs)

    def due_attempts(self, control: ControlState) -> list[Attempt]:
        """At most one for each segment. One that is running stays listed until it finishes."""
        criteria = self._follow(control)
        if not criteria or control.newer_format:
            return []
        due, risks = [], self._settled.segments
        for segment, risk, own in zip(control.segments.values(), risks, criteria, strict=True):
            if risk.collected is not None:
                cases, audited_only = risk.learnable(own)
                cohorts = (risk.collected.since_cohort, self._settled.through)
                if attempt := due_attempt(control, segment, cases, cohorts, audited_only):
                    due.append(self._steering.advised(attempt, segment))
        return sorted(due, key=lambda attempt: attempt.logged_fingerprint is None)

    def status(self, control: ControlState, now_ms: int) -> Status:
        self._follow(control)
        first_cohort = None if self._settled.through else self._open.oldest_cohort()
        health = OutcomeHealth.of(
            self._progress, self._settled.through, first_cohort, control.settings, now_ms
        )
        uncounted = self._uncounted_error_rates(control)
        segments = [
            segment_status(
                control, segment, self._measured(control, index), health.stale, uncounted[index]
            )
            for index, segment in enumerate(control.segments.values())
        ]
        segments = [
            replace(each, steering=self._steering.status(control, each.name)) for each in segments
        ]
        return app_status(control, now_ms, self.totals, self._open.total, health, segments)

    def lower_bound(self, control: ControlState, index: int) -> float:
        criteria = self._follow(control)
        if not criteria:
            return 0.0
        guess = self._last_lower_bound.get(index, 0.0)
        unsettled = self._derived_of(index).unsettled
        bound = self._settled.segments[index].lower_bound(unsettled, criteria[index], guess)
        self._last_lower_bound[index] = bound
        return bound

    def snapshot(self) -> bytes:
        """The settled state. With the counts of later cohorts it restores this monitor."""
        self._settled.steering = self._steering.remembered()
        return SNAPSHOTS.encode(self._settled)

    def _follow(self, control: ControlState) -> list[RiskCriteria]:
        if control.offset == self._followed or control.settings is None:
            return self._criteria
        settled, segments = self._settled, list(control.segments.values())
        if (settled.segmented_since, len(settled.segments)) != (
            control.segmented_since,
            len(segments),
        ):
            names = control.layouts.names_at(settled.segmented_since)
            kept = dict(zip(names, settled.segments, strict=False))
            settled.segmented_since = control.segmented_since
            settled.segments = [
                kept.get(s.name) or SegmentRisk(RiskEvidence.of(s)) for s in segments
            ]
        self._open.follow(control.layouts)
        for risk, segment in zip(settled.segments, segments, strict=True):
            risk.follow(segment)
        self._followed = control.offset
        self._derived.clear()
        self._criteria = list(filter(None, (RiskCriteria.of(control, s.name) for s in segments)))
        return self._criteria

    def _settle(self, control: ControlState, criteria: list[RiskCriteria]) -> None:
        settled = self._settled
        through = min(progress.settled_through for progress in self._progress)
        if through <= settled.through:
            return
        settled.through = through
        if control.settings:
            unmatched = sum(progress.unmatched_errors for progress in self._progress)
            settled.unmatched_errors.note(through, unmatched, control.settings.outcome_window_ms)
        for index, rows in self._open.pop_through(through).items():
            settled.totals = settled.totals + rows.tally.sum(axis=0)
            self._derived.pop(index, None)
            if 0 <= index < len(criteria):
                settled.segments[index].settle(rows, criteria[index])

    def _derived_of(self, index: int) -> _Derived:
        if index not in self._derived:
            risk = self._settled.segments[index]
            self._derived[index] = _Derived(risk.read(self._open.of(index), self._criteria[index]))
        return self._derived[index]

    def _exceeds_target(self, index: int, criteria: RiskCriteria) -> bool:
        derived = self._derived_of(index)
        if derived.exceeds_target is None:
            risk = self._settled.segments[index]
            derived.exceeds_target = risk.exceeds_target(derived.unsettled, criteria)
        return derived.exceeds_target

    def _measured(self, control: ControlState, index: int) -> Measured:
        if not self._criteria:
            return Measured()
        derived = self._derived_of(index)
        if derived.measured is None:
            derived.measured = self._settled.segments[index].measure(
                derived.unsettled.tallies,
                self._criteria[index],
                self.lower_bound(control, index),
            )
        return derived.measured

    def _uncounted_error_rates(self, control: ControlState) -> list[float]:
        settled = self._settled
        late = self._late_errors.by_segment(settled.through, control.layouts)
        # An error that found no case has no known weight, and is taken to have the mean.
        acts = sum(risk.settled_acts.amount for risk in settled.segments)
        unmatched = share(settled.unmatched_errors.amount, acts) or 0.0
        weights = [risk.settled_weight.amount for risk in settled.segments] or [0]
        return [unmatched + (share(late[index], each) or 0) for index, each in enumerate(weights)]
