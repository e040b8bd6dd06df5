"""The monitor role's logic: counts and the control state in, control records and status out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from grounded_decision.cases.table import Ints
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.outcome_health import OutcomeHealth
from grounded_decision.loop.monitor.segment_risk import (
    Measured,
    RiskCriteria,
    RiskEvidence,
    SegmentRisk,
    share,
)
from grounded_decision.loop.monitor.sequential import sequential_test
from grounded_decision.loop.monitor.snapshot import SNAPSHOTS, SettledRisk
from grounded_decision.loop.monitor.status import Status
from grounded_decision.loop.monitor.summary import app_status, segment_status
from grounded_decision.loop.monitor.tally import OpenTallies
from grounded_decision.loop.monitor.trials import TrialCounter
from grounded_decision.loop.monitor.uncounted import LateErrors
from grounded_decision.loop.records.control import Alarm, AnyRecord, EpisodeOpened
from grounded_decision.loop.records.counts import UNSEEN_SEGMENT, Counts, Progress, SliceCounts
from grounded_decision.loop.records.cutoffs import Cutoffs
from grounded_decision.loop.relearn.attempt import Attempt, due_attempt
from grounded_decision.loop.steer.steering import Steering


@dataclass(slots=True)
class _Derived:
    """One segment's results, kept until its counts or the control state change."""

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
        self._criteria: RiskCriteria | None = None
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
        counts = counts[counts["cohort"] > self._settled.through]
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
        if criteria is None:
            return []
        records: list[AnyRecord] = []
        for index, segment in enumerate(control.segments.values()):
            if segment.alarm is None and self._exceeds_target(index, criteria):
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
        if criteria is None or control.newer_format:
            return []
        due = []
        for segment, risk in zip(control.segments.values(), self._settled.segments, strict=True):
            if risk.collected is not None:
                cases = criteria.counter.learnable(risk.collected.tally)
                cohorts = (risk.collected.since_cohort, self._settled.through)
                if attempt := due_attempt(control, segment, cases, cohorts):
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
        segments = [replace(each, steering=self._steering.status(each.name)) for each in segments]
        return app_status(control, now_ms, self.totals, self._open.total, health, segments)

    def lower_bound(self, control: ControlState, index: int) -> float:
        criteria = self._follow(control)
        if criteria is None:
            return 0.0
        guess = self._last_lower_bound.get(index, 0.0)
        bound = self._settled.segments[index].lower_bound(self._open.of(index), criteria, guess)
        self._last_lower_bound[index] = bound
        return bound

    def snapshot(self) -> bytes:
        """The settled state. With the counts of later cohorts it restores this monitor."""
        self._settled.steering = self._steering.remembered()
        return SNAPSHOTS.encode(self._settled)

    def _follow(self, control: ControlState) -> RiskCriteria | None:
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
                kept.get(s.name) or SegmentRisk(RiskEvidence(s.restart, s.restart_at_ms))
                for s in segments
            ]
        self._open.follow(control.layouts)
        for risk, segment in zip(settled.segments, segments, strict=True):
            risk.follow(segment)
        self._followed, self._criteria = control.offset, None
        self._derived.clear()
        if target := control.target:
            self._criteria = RiskCriteria(
                TrialCounter(control.settings, target.counts_holds),
                sequential_test(target.max_risk),
                target.max_risk,
                1 - (1 - target.confidence) / len(segments),
                len(segments),
            )
        return self._criteria

    def _settle(self, control: ControlState, criteria: RiskCriteria | None) -> None:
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
            if criteria is not None and 0 <= index < len(settled.segments):
                settled.segments[index].settle(rows, criteria)

    def _exceeds_target(self, index: int, criteria: RiskCriteria) -> bool:
        derived = self._derived.setdefault(index, _Derived())
        if derived.exceeds_target is None:
            risk = self._settled.segments[index]
            derived.exceeds_target = risk.exceeds_target(self._open.of(index), criteria)
        return derived.exceeds_target

    def _measured(self, control: ControlState, index: int) -> Measured:
        if (criteria := self._criteria) is None:
            return Measured()
        derived = self._derived.setdefault(index, _Derived())
        if derived.measured is None:
            derived.measured = self._settled.segments[index].measure(
                self._open.of(index),
                criteria,
                self.lower_bound(control, index),
            )
        return derived.measured

    def _uncounted_error_rates(self, control: ControlState) -> list[float]:
        settled = self._settled
        late = self._late_errors.by_segment(settled.through, control.layouts)
        acts = [risk.settled_acts.amount for risk in settled.segments] or [0]
        unmatched = share(settled.unmatched_errors.amount, sum(acts)) or 0.0
        return [unmatched + (share(late[index], count) or 0) for index, count in enumerate(acts)]
