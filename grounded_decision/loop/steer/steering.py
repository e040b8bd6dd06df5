"""Steers every segment of the control state, for the monitor."""

from collections.abc import Sequence

from msgspec.structs import replace

from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import AnyRecord
from grounded_decision.loop.records.counts import Progress, SliceCounts
from grounded_decision.loop.records.cutoffs import Cutoff
from grounded_decision.loop.records.settings import SECOND_MS, Settings
from grounded_decision.loop.relearn.attempt import Attempt
from grounded_decision.loop.steer import relearning
from grounded_decision.loop.steer.evidence import Evidence
from grounded_decision.loop.steer.law import Course, Remembered, SegmentSteering
from grounded_decision.loop.steer.rungs import Ladder, ladders_of
from grounded_decision.loop.steer.sample_age import EpisodeOutcomes
from grounded_decision.loop.steer.slices import OpenSlices
from grounded_decision.loop.steer.status import SteeringStatus
from grounded_decision.loop.steer.terms import Terms
from grounded_decision.policy.policy import MAX_SEGMENTS

# A look at one segment costs a millisecond or two, and so gets this much time.
_PACE_MS = 25


class Steering:
    """Segments are known by name, so a budget outlasts every change of params that keeps one."""

    def __init__(self, remembered: dict[str, Remembered]) -> None:
        self._segments: dict[str, SegmentSteering] = {}
        # A segment is remembered by its field and its name. `_absent` are not in today's params.
        self._keys: dict[str, str] = {}
        self._absent = dict(remembered)
        self._open = OpenSlices()
        self._followed: int | None = None
        # These have the segments that are steered: none under --steer off, and none uncertified.
        self._ladders: dict[str, dict[str, Ladder]] = {}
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
        present = {self._keys[name]: each.remembered() for name, each in self._segments.items()}
        return self._absent | present

    @property
    def cutoffs(self) -> dict[str, Cutoff]:
        return {name: course.cutoff for name, course in self._courses.items()}

    def status(self, control: ControlState, name: str) -> SteeringStatus | None:
        if (course := self._courses.get(name)) is None or name not in control.segments:
            return None
        scale = control.scale_of(name)
        return SteeringStatus.of(course, self._ladders[name], self._terms[name], scale)

    def due_record(self, control: ControlState, segment: Segment, now_ms: int) -> AnyRecord | None:
        if (course := self._courses.get(segment.name)) is None:
            return None
        return relearning.due_record(control, segment, course, self._terms[segment.name], now_ms)

    def advised(self, attempt: Attempt, segment: Segment) -> Attempt:
        if (course := self._courses.get(segment.name)) is None:
            return attempt
        bearable = relearning.bearable_act_rate(segment, course, self._terms[segment.name])
        # While everything is held, no act could show that the bad time is over.
        doubts = course.evidence.doubts_holds and not segment.alarm_holds
        return replace(attempt, bearable_act_rate=bearable, doubts_holds=doubts)

    def _settle(self, control: ControlState, through_ms: int) -> None:
        self._open.sum_up(control)
        for name, slices in self._open.pop_through(through_ms).items():
            if name in self._terms:
                self._segments[name].settle(slices, self._terms[name])

    def _follow(self, control: ControlState) -> None:
        self._followed, self._ladders = control.offset, ladders_of(control)
        self._follow_segments(control)
        terms = {name: Terms.of(control, name, each) for name, each in self._ladders.items()}
        # The same terms keep what they have worked out.
        terms |= {name: old for name, old in self._terms.items() if terms.get(name) == old}
        # A course stands only while its terms and its episode do.
        self._courses = {n: c for n, c in self._courses.items() if terms.get(n) == self._terms[n]}
        self._terms = terms
        for name, steered in self._segments.items():
            episode = control.segments[name].episode
            if episode and episode.opened_at_ms != steered.episode.opened_at_ms:
                steered.episode = EpisodeOutcomes(episode.opened_at_ms)
                self._courses.pop(name, None)

    def _follow_segments(self, control: ControlState) -> None:
        """A segment that goes leaves its debt for a rollback, and its forecast to any that come."""
        field = ",".join(control.models.newest.divided_by) if control.models else ""
        keys, guess = {name: f"{field}={name}" for name in control.segments}, Evidence()
        # A budget is in the segment's scale.
        for name in keys.keys() & control.scales.keys():
            keys[name] = f"weighed since {control.scales[name].began} {keys[name]}"
        gone = [name for name, key in self._keys.items() if keys.get(name) != key]
        # The most cautious comes last.
        for name in sorted(gone, key=lambda name: -self.cutoffs.get(name, Cutoff()).rungs):
            balance = self._segments.pop(name).remembered().balance
            self._open.by_segment.pop(name, None)
            if course := self._courses.pop(name, None):
                balance, guess = course.balance, course.evidence.as_first_guess(self._terms[name])
            self._absent[self._keys[name]] = Remembered(balance=balance)
        for name in keys.keys() - self._segments.keys():
            past = self._absent.pop(keys[name], Remembered())
            past.evidence = past.evidence if past.evidence.through_ms else guess
            self._segments[name] = SegmentSteering(past)
        debts = sorted((past.balance, key) for key, past in self._absent.items())[:MAX_SEGMENTS]
        self._absent = {key: Remembered(balance=balance) for balance, key in debts if balance < 0}
        self._keys = keys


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
