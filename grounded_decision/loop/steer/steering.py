"""Steers every segment of the control state, for the monitor."""

from collections.abc import Sequence

from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import AnyRecord
from grounded_decision.loop.records.counts import Progress, SliceCounts
from grounded_decision.loop.records.cutoffs import Cutoff
from grounded_decision.loop.records.settings import SECOND_MS, Settings
from grounded_decision.loop.steer import relearning
from grounded_decision.loop.steer.law import Course, Remembered, SegmentSteering
from grounded_decision.loop.steer.rungs import Ladder, ladders_of
from grounded_decision.loop.steer.sample_age import EpisodeOutcomes
from grounded_decision.loop.steer.slices import OpenSlices
from grounded_decision.loop.steer.status import SteeringStatus
from grounded_decision.loop.steer.terms import Terms

# A look at one segment costs about a millisecond, and so gets this much time.
_PACE_MS = 25


class Steering:
    """Segments are known by name, so a budget outlasts every change of params that keeps one."""

    def __init__(self, remembered: dict[str, Remembered]) -> None:
        self._segments = {name: SegmentSteering(past) for name, past in remembered.items()}
        self._open = OpenSlices()
        self._followed: int | None = None
        # These have the segments that are steered: none under --steer off, and none uncertified.
        self._ladders: dict[str, Ladder] = {}
        self._terms: dict[str, Terms] = {}
        self._courses: dict[str, Course] = {}
        self._looked_at_ms = 0

    def update(self, partition: int, slices: Sequence[SliceCounts]) -> None:
        self._open.update(partition, slices)

    def step(self, control: ControlState, settled_through: int, joins: Sequence[Progress]) -> None:
        """Fold what has settled, and look again if enough time has passed."""
        assert control.settings is not None
        if control.offset != self._followed:
            self._follow(control)
        # At once, since a snapshot stands for all that has settled.
        if self._open.oldest_end_ms <= settled_through:
            self._settle(control, settled_through)
        now_ms = _heard_through(joins, control.settings)
        pace_ms = max(control.settings.watermark_interval_ms, _PACE_MS * len(self._terms))
        is_due = abs(now_ms - self._looked_at_ms) >= pace_ms and _in_step(joins, control.settings)
        if not is_due and len(self._courses) == len(self._terms):
            return
        self._open.sum_up(control)
        self._looked_at_ms = now_ms
        for name, terms in self._terms.items():
            slices = self._open.by_segment[name]
            self._courses[name] = self._segments[name].look(slices, now_ms, terms)

    def remembered(self) -> dict[str, Remembered]:
        return {name: segment.remembered() for name, segment in self._segments.items()}

    @property
    def cutoffs(self) -> dict[str, Cutoff]:
        return {name: course.cutoff for name, course in self._courses.items()}

    def status(self, name: str) -> SteeringStatus | None:
        course = self._courses.get(name)
        return SteeringStatus.of(course, self._ladders[name]) if course else None

    def due_record(self, control: ControlState, segment: Segment, now_ms: int) -> AnyRecord | None:
        if (course := self._courses.get(segment.name)) is None:
            return None
        return relearning.due_record(control, segment, course, self._terms[segment.name], now_ms)

    def bearable_act_rate(self, segment: Segment) -> float | None:
        if (course := self._courses.get(segment.name)) is None:
            return None
        return relearning.bearable_act_rate(segment, course, self._terms[segment.name])

    def _settle(self, control: ControlState, through_ms: int) -> None:
        self._open.sum_up(control)
        for name, slices in self._open.pop_through(through_ms).items():
            if name in self._terms:
                self._segments[name].settle(slices, self._terms[name])

    def _follow(self, control: ControlState) -> None:
        self._followed, self._ladders = control.offset, ladders_of(control)
        self._segments = {
            name: self._segments.get(name) or SegmentSteering() for name in control.segments
        }
        terms = {name: Terms.of(control, name, ladder) for name, ladder in self._ladders.items()}
        # A course stands only while its terms and its episode do.
        self._courses = {n: c for n, c in self._courses.items() if terms.get(n) == self._terms[n]}
        self._terms = terms
        for name, steered in self._segments.items():
            episode = control.segments[name].episode
            if episode and episode.opened_at_ms != steered.episode.opened_at_ms:
                steered.episode = EpisodeOutcomes(episode.opened_at_ms)
                self._courses.pop(name, None)


def _heard_through(joins: Sequence[Progress], settings: Settings) -> int:
    """A feed that falls silent stops this clock, so that its silence earns nothing."""
    grace_ms = 3 * max(settings.cohort_ms, settings.outcome_window_ms // 1000)
    alive_at = max(join.feed_alive_at for join in joins)
    return min(min(join.watermark for join in joins), alive_at + grace_ms)


def _in_step(joins: Sequence[Progress], settings: Settings) -> bool:
    """While one partition lags, the others' errors would seem to come before their time."""
    times = [join.watermark for join in joins]
    return max(times) - min(times) <= max(
        settings.cohort_ms, 4 * settings.watermark_interval_ms, SECOND_MS
    )
