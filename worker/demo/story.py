"""Turns the worker's readings into the stages of the story. No stage goes by the clock."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from grounded_decision.loop.control.lifecycle import Phase
from grounded_decision.reasons import Reason
from worker.demo.readings import Reading


class Stage(StrEnum):
    CERTIFIED = "certified"
    ACTING = "acting"
    DRIFT = "drift"
    ALARM = "alarm"
    HOLDING = "holding"
    RELEARNED = "re-learned"
    ACTING_AGAIN = "acting again"


@dataclass(frozen=True)
class Event:
    at_s: float
    stage: Stage
    text: str


# Decisions to wait for before quoting the share that is acted on.
_ENOUGH_DECISIONS = 300


class Story:
    def __init__(self, learned_from: int, drift_after: int | None) -> None:
        self._learned_from, self._drift_after = learned_from, drift_after
        # A recorded history has no known moment of drift; the alarm is the first word of it.
        self.stages = [stage for stage in Stage if stage != Stage.DRIFT or drift_after is not None]
        self.events: list[Event] = []
        self.latest: Reading | None = None
        self._told: Counter[Stage] = Counter()
        self._verdicts_at_promotion: Counter[str] = Counter()
        self._held_before_alarm = 0

    @property
    def missing(self) -> list[Stage]:
        return [stage for stage in self.stages if not self._told[stage]]

    @property
    def is_over(self) -> bool:
        """Every stage has come, and the last params have had enough acts to be judged by."""
        is_judged = self.latest and self.latest.status.risk_status != "insufficient_data"
        return bool(is_judged) and not self.missing

    def observe(self, reading: Reading, at_s: float) -> list[Event]:
        """Returns the events that this reading adds."""
        known = len(self.events)
        for stage, text in self._news(reading):
            self.events.append(Event(at_s, stage, text))
            self._told[stage] += 1
        self.latest = reading
        return self.events[known:]

    def _news(self, reading: Reading) -> Iterator[tuple[Stage, str]]:
        status, segment, told = reading.status, reading.segment, self._told
        target = f"{100 * (segment.target or 0):g}%"
        if self.latest is None and segment.phase == Phase.ACTING:
            cases = f"{self._learned_from:,} past cases"
            yield Stage.CERTIFIED, f"At most {target} of acts wrong, learned from {cases}."

        verdicts = _by_the_checks(reading) - self._verdicts_at_promotion
        if verdicts["act"] and verdicts.total() >= _ENOUGH_DECISIONS:
            share = f"Acts on {verdicts['act'] / verdicts.total():.0%} of cases"
            if not told[Stage.ACTING]:
                yield Stage.ACTING, f"{share} and holds the doubtful rest."
            elif self.events[-1].stage == Stage.RELEARNED:
                yield Stage.ACTING_AGAIN, f"{share}, with no restart."

        drifted = self._drift_after is not None and reading.verdicts.total() > self._drift_after
        if drifted and not told[Stage.DRIFT]:
            yield Stage.DRIFT, "Fraud moves to hijacked accounts that the model trusts."

        if status.alarms > told[Stage.ALARM]:
            proof = f"at least {segment.lower_bound:.1%}" if segment.alarm_at_ms else "too high"
            yield Stage.ALARM, f"Outcomes put the error rate {proof}; target {target}."

        held = reading.holds[Reason.RISK_ABOVE_TARGET]
        if told[Stage.ALARM] > told[Stage.HOLDING] and held > self._held_before_alarm:
            yield Stage.HOLDING, "Every case is held while new outcomes settle."

        # Later promotions of the same episode only widen what is acted on.
        promoted = status.promotions > (self.latest.status.promotions if self.latest else 0)
        if promoted and told[Stage.RELEARNED] < told[Stage.ALARM] + (not told[Stage.CERTIFIED]):
            self._verdicts_at_promotion, self._held_before_alarm = _by_the_checks(reading), held
            yield Stage.RELEARNED, f"{status.params} is certified on the new cases."


def _by_the_checks(reading: Reading) -> Counter[str]:
    """The verdicts, without those of the times when everything was held."""
    wholesale = reading.holds[Reason.RISK_ABOVE_TARGET] + reading.holds[Reason.NO_CERTIFICATE]
    return reading.verdicts - Counter(hold=wholesale)
