"""What a segment is judged by, and the running statistic that raises its alarm."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.loop.control.scale import Scale
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.sequential import (
    AT_TARGET,
    NONE_REJECTED,
    CohortTrials,
    SequentialTest,
    sequential_test,
)
from grounded_decision.loop.monitor.tally import Tallies
from grounded_decision.loop.monitor.trials import PER_WEIGHTED_TRIAL, TrialCounter

# Cohorts, and their errors and trials.
Votes = tuple[Ints, tuple[Floats, Floats]]
# So that the snapshot fits in one Kafka message, however many segments there are.
_ROWS_OF_ALL_WINDOWS = 8000


@dataclass(frozen=True, slots=True)
class RiskCriteria:
    """What follows for one segment from the settings and the params."""

    counter: TrialCounter
    scale: Scale
    test: SequentialTest
    max_risk: float
    # Of this segment's bounds, so that those of all segments hold together at the target's.
    confidence: float
    # The statistic has one part in so many of the false-alarm budget.
    shares: int
    # Only the audit sample is counted, so other errors get a statistic of their own.
    is_sampled: bool
    # The share of held cases that are meant to get an outcome, where all cases are counted.
    holds_audited: float | None
    # How finely its window may be kept.
    window_rows: int

    @classmethod
    def of(cls, control: ControlState, name: str) -> Self | None:
        settings, target, segments = control.settings, control.target_of(name), control.segments
        if settings is None or target is None:
            return None
        adds = control.audit_adds_to_feed(name)
        is_sampled = (settings.audit_rate or 1) < 1 and not adds
        per_trial = PER_WEIGHTED_TRIAL if control.weight_by else 1
        return cls(
            TrialCounter(settings, target.counts_holds, per_trial),
            control.scale_of(name),
            sequential_test(target.max_risk),
            target.max_risk,
            1 - (1 - target.confidence) / len(segments),
            len(segments) * (1 + is_sampled),
            is_sampled,
            settings.audit_rate if adds else None,
            _ROWS_OF_ALL_WINDOWS // len(segments),
        )

    @property
    def window(self) -> int:
        return self.counter.settings.window_for(self.max_risk)

    def weighed(self, rows: Tallies) -> Tallies:
        return rows.weighed(self.scale, self.counter.per_trial)


@dataclass(slots=True, kw_only=True)
class AlarmStatistic:
    """Through the last settled cohort."""

    last_trial_ms: int
    log_r: Floats = field(default_factory=SequentialTest.start)
    # Set if a cohort rejected the target as it settled. Only a restart clears it, and only the
    # end of an alarm or new params restart, so the alarm is proposed until the log has it.
    tripped: int = NONE_REJECTED

    def settle(self, votes: Votes, criteria: RiskCriteria) -> None:
        test, steps = criteria.test, self.steps(votes, criteria)
        if criteria.counter.settings.alarm == "sequential":
            rate = max(self.tripped + 1, AT_TARGET)
            if rate < len(test.rates) and test.rejects(self.log_r, steps, rate):
                self.tripped = test.highest_rejected(self.log_r, steps, rate)
        self.log_r, self.last_trial_ms = test.advance(self.log_r, steps), steps.last_ms

    def exceeds_target(self, unsettled: CohortTrials, criteria: RiskCriteria) -> bool:
        return self.tripped >= AT_TARGET or criteria.test.rejects(self.log_r, unsettled, AT_TARGET)

    def lower_bound(self, unsettled: CohortTrials, criteria: RiskCriteria, guess: float) -> float:
        test = criteria.test
        near = int(np.searchsorted(test.rates, guess, side="right")) - 1
        rate = test.highest_rejected(self.log_r, unsettled, near)
        return test.bound(max(rate, self.tripped))

    def steps(self, votes: Votes, criteria: RiskCriteria) -> CohortTrials:
        every_ms = criteria.counter.settings.false_alarm_every_ms
        return CohortTrials.of(votes[0], *votes[1], self.last_trial_ms, every_ms, criteria.shares)
