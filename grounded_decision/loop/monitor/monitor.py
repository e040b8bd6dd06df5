"""The monitor role's logic: counts and the control state in, control records and status out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor import snapshot as stored
from grounded_decision.loop.monitor.outcome_health import Feed
from grounded_decision.loop.monitor.segment_risk import Measured, Rules, Statistic, Watch
from grounded_decision.loop.monitor.sequential import sequential_test
from grounded_decision.loop.monitor.status import SegmentStatus, Status
from grounded_decision.loop.monitor.summary import fleet_status, segment_status
from grounded_decision.loop.monitor.tally import OpenTallies
from grounded_decision.loop.monitor.trials import Reading
from grounded_decision.loop.records.control import Alarm, AnyRecord, EpisodeOpened
from grounded_decision.loop.records.counts import UNSEEN_SEGMENT, Counts, Progress, SliceCounts
from grounded_decision.loop.relearn.attempt import Attempt, due_attempt


@dataclass(slots=True)
class _Derived:
    """One segment's results, kept until its counts or the control state change."""

    exceeds_target: bool | None = None
    status: dict[bool, SegmentStatus] = field(default_factory=dict)


class Monitor:
    """The control state passed in must be at least as new as any activation in the counts."""

    def __init__(self, partitions: int, snapshot: bytes | None = None) -> None:
        self._settled = stored.Settled() if snapshot is None else stored.decode(snapshot)
        self._open = OpenTallies(partitions)
        self._progress = [Progress()] * partitions
        self._rules: Rules | None = None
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
            for index in np.flatnonzero(np.bincount(counts["segment"] - UNSEEN_SEGMENT)).tolist():
                self._derived.pop(index + UNSEEN_SEGMENT, None)
        if progress is not None:
            self._progress[partition] = progress

    def step(self, control: ControlState, now_ms: int) -> list[AnyRecord]:
        """Fold what has settled, and return the records that the control log still lacks."""
        rules = self._follow(control)
        if control.settings is None or control.newer_format:
            return []
        self._settle(control, rules)
        if rules is None:
            return []
        records: list[AnyRecord] = []
        for index, segment in enumerate(control.segments.values()):
            if segment.alarm is None and self._exceeds_target(index, rules):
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
        return records

    def due_attempts(self, control: ControlState) -> list[Attempt]:
        """At most one for each segment. One that is running stays listed until it finishes."""
        rules = self._follow(control)
        if rules is None or control.newer_format:
            return []
        due = []
        for segment, watch in zip(control.segments.values(), self._settled.watches, strict=True):
            if watch.collected is not None:
                cases = rules.reading.learnable(watch.collected.tally)
                cohorts = (watch.collected.since_cohort, self._settled.through)
                if attempt := due_attempt(control, segment, cases, cohorts):
                    due.append(attempt)
        return sorted(due, key=lambda attempt: attempt.logged_fingerprint is None)

    def status(self, control: ControlState, now_ms: int) -> Status:
        rules = self._follow(control)
        first_cohort = None if self._settled.through else self._open.oldest_cohort()
        feed = Feed.of(
            self._progress, self._settled.through, first_cohort, control.settings, now_ms
        )
        segments = [
            self._segment_status(control, index, segment, rules, feed.stale)
            for index, segment in enumerate(control.segments.values())
        ]
        return fleet_status(control, now_ms, self.totals, self._open.total, feed, segments)

    def lower_bound(self, control: ControlState, index: int) -> float:
        rules = self._follow(control)
        if rules is None:
            return 0.0
        guess = self._last_lower_bound.get(index, 0.0)
        bound = self._settled.watches[index].lower_bound(self._open.of(index), rules, guess)
        self._last_lower_bound[index] = bound
        return bound

    def snapshot(self) -> bytes:
        """The settled state. With the counts of later cohorts it restores this monitor."""
        return stored.encode(self._settled)

    def _follow(self, control: ControlState) -> Rules | None:
        if control.offset == self._followed or control.settings is None:
            return self._rules
        settled, segments = self._settled, list(control.segments.values())
        if (settled.segmented_since, len(settled.watches)) != (
            control.segmented_since,
            len(segments),
        ):
            settled.segmented_since = control.segmented_since
            settled.watches = [Watch(Statistic(s.restart, s.restart_at_ms)) for s in segments]
        for watch, segment in zip(settled.watches, segments, strict=True):
            watch.follow(segment)
        self._followed, self._rules = control.offset, None
        self._derived.clear()
        if target := control.target:
            self._rules = Rules(
                Reading(control.settings, target.counts_holds),
                sequential_test(target.max_risk),
                target.max_risk,
                1 - (1 - target.confidence) / len(segments),
                len(segments),
            )
        return self._rules

    def _settle(self, control: ControlState, rules: Rules | None) -> None:
        settled = self._settled
        through = min(progress.settled_through for progress in self._progress)
        if through <= settled.through:
            return
        settled.through = through
        for index, rows in self._open.pop_through(through).items():
            settled.totals = settled.totals + rows.tally.sum(axis=0)
            self._derived.pop(index, None)
            if rules is not None and 0 <= index < len(settled.watches):
                settled.watches[index].settle(rows, control.segmented_since, rules)

    def _exceeds_target(self, index: int, rules: Rules) -> bool:
        derived = self._derived.setdefault(index, _Derived())
        if derived.exceeds_target is None:
            watch = self._settled.watches[index]
            derived.exceeds_target = watch.exceeds_target(self._open.of(index), rules)
        return derived.exceeds_target

    def _segment_status(
        self, control: ControlState, index: int, segment: Segment, rules: Rules | None, stale: bool
    ) -> SegmentStatus:
        if rules is None:
            return segment_status(control, segment, Measured(), 0.0, stale)
        known = self._derived.setdefault(index, _Derived()).status
        if stale not in known:
            measured = self._settled.watches[index].measure(
                self._open.of(index), control.segmented_since, rules
            )
            lower = self.lower_bound(control, index)
            known[stale] = segment_status(control, segment, measured, lower, stale)
        return known[stale]
