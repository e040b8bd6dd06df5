"""The state of one segment, and the schedule of its re-learning attempts."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from grounded_decision.loop.records.control import Alarm, AttemptFinished, AttemptStarted, Candidate
from grounded_decision.policy.params import LearnedParameters

LARGEST_SAMPLE = 10**6
# Attempt k learns from SAMPLE_SIZES[k - 1] cases. The 36th reaches the cap.
SAMPLE_SIZES = tuple(min(500 * 5**k // 4**k, LARGEST_SAMPLE) for k in range(36))

Cause = Literal["alarm", "cold_start", "operator", "schedule", "spare_budget"]


class Phase(StrEnum):
    """What deciders do with a segment's cases. The first that applies is the phase."""

    OPERATOR_HOLD = "operator_hold"
    ALARM_HOLD = "alarm_hold"
    NO_CERTIFICATE = "no_certificate"
    ACTING_IN_ALARM = "acting_in_alarm"
    ACTING = "acting"


@dataclass(slots=True)
class Episode:
    """A series of attempts that together spend δ once, on cases decided after `offset`."""

    offset: int
    opened_at_ms: int
    cause: Cause
    # The highest number started. None is ever used again.
    last_number: int = 0
    running: AttemptStarted | None = None
    # The last attempt's end, unless it was certified and promoted or put up for approval.
    last_failure: AttemptFinished | None = None
    candidate: tuple[Candidate, LearnedParameters] | None = None

    @property
    def exhausted(self) -> bool:
        return self.running is None and self.last_number >= len(SAMPLE_SIZES)


@dataclass(slots=True)
class Segment:
    name: str
    # The alarm statistic counts decisions from this offset on.
    restart: int
    restart_at_ms: int
    # A monitor record based on an offset before this is out of date.
    barrier: int = -1
    alarm: Alarm | None = None
    # Whether that alarm holds every case.
    alarm_holds: bool = False
    # By model, the fingerprint of the params that were acting when it was raised.
    refuted: dict[str, str] = field(default_factory=dict)
    # By model, the params whose calibration scores cut its score into rungs.
    ranked_by: dict[str, LearnedParameters] = field(default_factory=dict)
    episode: Episode | None = None
    alarms: int = 0
    promotions: int = 0
    attempts: Counter[str] = field(default_factory=Counter)

    def start_afresh(self, offset: int, at_ms: int) -> None:
        """Clear the alarm, and leave late errors of earlier decisions out of the next one."""
        self.alarm, self.restart, self.restart_at_ms = None, offset, at_ms
        self.alarm_holds, self.refuted = False, {}

    def refuted_among(self, in_force: dict[str, LearnedParameters]) -> list[str]:
        return [m for m, learned in in_force.items() if self.refuted.get(m) == learned.fingerprint]

    def note_repair(self, in_force: dict[str, LearnedParameters], offset: int, at_ms: int) -> None:
        """An alarm ends once all the params that raised it are replaced. With no alarm, the
        evidence stays: errors may come later than the next params do."""
        if self.alarm and not self.refuted_among(in_force):
            self.start_afresh(offset, at_ms)

    def due_for_schedule(self, every_ms: int | None, now_ms: int) -> bool:
        episode = self.episode
        if every_ms is None:
            return False
        if episode is None:
            return now_ms >= self.restart_at_ms + every_ms
        busy = episode.last_number == 0 or episode.running or episode.candidate
        return not busy and now_ms >= episode.opened_at_ms + every_ms
