"""Turns the worker's readings into the stages of the story. No stage goes by the clock."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from grounded_decision.loop.control.lifecycle import Phase
from grounded_decision.reasons import Reason
from worker.demo.worker_readings import WorkerReading


class Stage(StrEnum):
    CERTIFIED = "certified"
    ACTING = "acting"
    DRIFT = "drift"
    STEERING = "steering"
    ALARM = "alarm"
    RELEARNED = "re-learned"
    CHECKED = "checked"


@dataclass(frozen=True)
class StoryEvent:
    at_s: float
    stage: Stage
    text: str


# Decisions to wait for before quoting the share that is acted on.
_ENOUGH_DECISIONS = 100
# Steering trims a little now and then, which is no news.
_NOTABLE_SHARE_HELD = 0.1


class Story:
    def __init__(self, learned_from: int, drift_after: int | None) -> None:
        self._learned_from, self._drift_after = learned_from, drift_after
        # A recorded history has no known moment of drift.
        self.stages = [stage for stage in Stage if stage != Stage.DRIFT or drift_after is not None]
        self.events: list[StoryEvent] = []
        self.latest: WorkerReading | None = None
        self._times_told: Counter[Stage] = Counter()
        # The reading that last brought each stage.
        self._told_at: dict[Stage, WorkerReading] = {}

    @property
    def missing(self) -> list[Stage]:
        return [stage for stage in self.stages if not self._times_told[stage]]

    def observe(self, reading: WorkerReading, at_s: float) -> list[StoryEvent]:
        """Returns the events that this reading adds."""
        known = len(self.events)
        for stage, text in self._news(reading):
            self.events.append(StoryEvent(at_s, stage, text))
            self._times_told[stage] += 1
            self._told_at[stage] = reading
        self.latest = reading
        return self.events[known:]

    def _news(self, reading: WorkerReading) -> Iterator[tuple[Stage, str]]:
        status, segment, told = reading.status, reading.segment, self._times_told
        target = f"{100 * (segment.target or 0):g}%"
        if self.latest is None and segment.phase == Phase.ACTING:
            cases = f"{self._learned_from:,} past cases"
            yield Stage.CERTIFIED, f"At most {target} of acts wrong, learned from {cases}."

        if not told[Stage.ACTING] and (acted := _share_acted_on(reading)):
            yield Stage.ACTING, f"Acts on {acted:.0%} of cases and holds the doubtful rest."

        drifted = self._drift_after is not None and reading.verdicts.total() > self._drift_after
        if drifted and not told[Stage.DRIFT]:
            yield Stage.DRIFT, "Fraud moves to hijacked accounts that the model trusts."

        held = segment.steering.share_held if segment.steering else 0
        is_notable = held >= _NOTABLE_SHARE_HELD and Stage.DRIFT not in self.missing
        if is_notable and told[Stage.STEERING] < max(status.alarms, 1):
            yield Stage.STEERING, f"The cut-off tightens, to hold a further {held:.0%} of cases."

        if status.alarms > told[Stage.ALARM]:
            rate = f"at least {segment.lower_bound:.1%}" if segment.alarm_at_ms else "too high"
            yield Stage.ALARM, f"The error rate is {rate}, so re-learning starts."

        # Other promotions only widen what is acted on.
        promoted = status.promotions > (self.latest.status.promotions if self.latest else 0)
        awaited = told[Stage.RELEARNED] < told[Stage.ALARM] + (not told[Stage.CERTIFIED])
        if promoted and awaited and not segment.alarm_at_ms:
            acted = _share_acted_on(reading, since=self._told_at.get(Stage.ALARM, reading))
            meanwhile = "" if acted is None else f" Meanwhile {acted:.0%} were acted on."
            yield Stage.RELEARNED, f"A new certificate is promoted.{meanwhile}"

        if told[Stage.CHECKED] < told[Stage.RELEARNED]:
            promotion = self._told_at[Stage.RELEARNED]
            has_settled = status.settled_through > promotion.status.at_ms
            is_judged = has_settled and segment.risk_status != "insufficient_data"
            if is_judged and (acted := _share_acted_on(reading, since=promotion)) is not None:
                wrong = f"{segment.observed:.1%} of settled acts were wrong"
                yield Stage.CHECKED, f"Acts on {acted:.0%} of cases, and {wrong}."


def _share_acted_on(reading: WorkerReading, since: WorkerReading | None = None) -> float | None:
    """Of the cases decided under a certificate. None while they are too few."""
    verdicts = _under_a_certificate(reading) - (_under_a_certificate(since) if since else Counter())
    return verdicts["act"] / verdicts.total() if verdicts.total() >= _ENOUGH_DECISIONS else None


def _under_a_certificate(reading: WorkerReading) -> Counter[str]:
    return reading.verdicts - Counter(hold=reading.holds[Reason.NO_CERTIFICATE])
