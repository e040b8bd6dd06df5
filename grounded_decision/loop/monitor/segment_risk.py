"""What the monitor knows of one segment: its settled state, and bounds with open cohorts on top."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.learn.monitor import RiskMonitor, lower_bound_of
from grounded_decision.learn.window import Window, newest
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.monitor.sequential import (
    AT_TARGET,
    NONE_REJECTED,
    CohortTrials,
    SequentialTest,
)
from grounded_decision.loop.monitor.tally import (
    ACTS,
    CASES,
    COLUMNS,
    RIGHT,
    WRONG,
    Tallies,
    acted,
    counted,
)
from grounded_decision.loop.monitor.trials import SETTLED_COLUMNS, HoldThinning, TrialCounter
from grounded_decision.loop.monitor.uncounted import RecentGrowth
from grounded_decision.loop.relearn.attempt import PRIOR_CASES
from grounded_decision.policy.target import RiskTarget

_MARK_EVERY = PRIOR_CASES // 4


@dataclass(frozen=True, slots=True)
class RiskCriteria:
    """What follows from the settings and the params, the same for each segment."""

    counter: TrialCounter
    test: SequentialTest
    max_risk: float
    # Of one segment's bounds, so that all hold together at the target's.
    confidence: float
    segments: int

    @property
    def window(self) -> int:
        return self.counter.settings.window_for(self.max_risk)

    def steps(self, cohort: Ints, votes: tuple[Floats, Floats], after_ms: int) -> CohortTrials:
        every_ms = self.counter.settings.false_alarm_every_ms
        return CohortTrials.of(cohort, *votes, after_ms, every_ms, self.segments)


@dataclass(slots=True)
class RiskEvidence:
    """The evidence on the params in force, from their last restart to the last settled cohort."""

    restart: int
    last_trial_ms: int
    log_r: Floats = field(default_factory=SequentialTest.start)
    # Set if a cohort rejected the target as it settled. Only a restart clears it, and only the
    # end of an alarm or new params restart, so the alarm is proposed until the log has it.
    tripped: int = NONE_REJECTED
    window: Window = field(default_factory=lambda: Window.of(SETTLED_COLUMNS))
    thinning: HoldThinning = field(default_factory=HoldThinning)


@dataclass(slots=True)
class Collected:
    """The settled cases of an episode."""

    episode: int
    # Re-learning reads from this cohort on: far enough back for the prior cases.
    since_cohort: int = 0
    tally: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))


@dataclass(frozen=True, slots=True)
class Measured:
    """The figures behind a segment's status, which describes them. The defaults are of no data."""

    upper_bound: float = 1.0
    lower_bound: float = 0.0
    trials: int = 0
    window_is_full: bool = False
    error_rate_range: tuple[float, float] | None = None
    observed: float | None = None
    unsettled_error_rate: float | None = None
    unsettled_lower_bound: float = 0.0
    unsettled: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))
    act_rate: float | None = None
    recent: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))
    recent_acts: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))
    errors_came_last: bool = False
    episode_cases: int = 0
    episode_pending: int = 0


@dataclass(slots=True)
class SegmentRisk:
    statistic: RiskEvidence
    collected: Collected | None = None
    # The newest settled cases, acted on or not, for label coverage and the act rate.
    recent: Window = field(default_factory=lambda: Window.of(COLUMNS))
    # The newest settled cohorts with acts. They still tell how acts are labelled during a hold.
    recent_acts: Window = field(default_factory=lambda: Window.of(COLUMNS))
    # The last few cohorts in which the count of settled cases passed a multiple of _MARK_EVERY.
    marks: list[int] = field(default_factory=list)
    seen: int = 0
    # Whether the newest settled cohort with any outcome for an act had errors alone.
    errors_came_last: bool = False
    settled_acts: RecentGrowth = field(default_factory=RecentGrowth)

    def follow(self, segment: Segment) -> None:
        """Catch up with the control log's restarts and episodes."""
        if self.statistic.restart != segment.restart:
            self.statistic = RiskEvidence(segment.restart, segment.restart_at_ms)
        if segment.episode is None:
            self.collected = None
        elif self.collected is None or self.collected.episode != segment.episode.offset:
            self.collected = Collected(segment.episode.offset)

    def settle(self, rows: Tallies, criteria: RiskCriteria) -> None:
        counter, statistic = criteria.counter, self.statistic
        size = criteria.window
        cohort, tally = rows.by_cohort()
        if not len(cohort):
            return
        self.recent.extend(tally, counted, size, most_rows=20)
        if len(with_acts := tally[acted(tally) > 0]):
            self.recent_acts.extend(with_acts, acted, size, most_rows=5)
        if len(reported := tally[tally[:, RIGHT] + tally[:, WRONG] > 0]):
            self.errors_came_last = not reported[-1, RIGHT]
        span_ms, last = counter.settings.outcome_window_ms, int(cohort[-1])
        acts = int(acted(tally[cohort > last - span_ms]).sum())
        self.settled_acts.note(last, self.settled_acts.total + acts, span_ms)
        self._collect(rows, cohort, counted(tally))

        cohort, tally = rows.since(statistic.restart)
        if not len(cohort):
            return
        settled = statistic.thinning.settle(tally, counter.holds_are_trials)
        self._window(criteria).record_cohorts(settled)
        steps = criteria.steps(cohort, counter.missing_left_out(settled), statistic.last_trial_ms)
        if counter.settings.alarm == "sequential":
            rate = max(statistic.tripped + 1, AT_TARGET)
            if rate < len(criteria.test.rates) and criteria.test.rejects(
                statistic.log_r, steps, rate
            ):
                statistic.tripped = criteria.test.highest_rejected(statistic.log_r, steps, rate)
        statistic.log_r = criteria.test.advance(statistic.log_r, steps)
        statistic.last_trial_ms = steps.last_ms

    def _window(self, criteria: RiskCriteria) -> RiskMonitor:
        target, counter = RiskTarget(criteria.max_risk, criteria.confidence), criteria.counter
        counts, size = self.statistic.window, criteria.window
        return RiskMonitor(target, size, counts=counts, count=counter.for_upper_bound)

    def _collect(self, rows: Tallies, cohort: Ints, cases: Ints) -> None:
        seen = self.seen + cases.cumsum()
        # A cohort gets a mark for each multiple that it passes, and the very first case is one.
        passed = (seen - 1) // _MARK_EVERY - (seen - cases - 1) // _MARK_EVERY
        keep = PRIOR_CASES // _MARK_EVERY + 1
        marks = self.marks + np.repeat(cohort, np.minimum(passed, keep)).tolist()
        self.marks, self.seen = marks[-keep:], int(seen[-1])
        if self.collected is not None:
            cohort, tally = rows.since(self.collected.episode)
            if len(cohort) and not self.collected.since_cohort:
                first = int(cohort[0])
                self.collected.since_cohort = min([*[m for m in marks if m < first][-keep:], first])
            self.collected.tally = self.collected.tally + tally.sum(axis=0)

    def exceeds_target(self, unsettled: Tallies, criteria: RiskCriteria) -> bool:
        if criteria.counter.settings.alarm == "window":
            return (
                self._window_bound(unsettled, criteria, at_least=criteria.max_risk)
                > criteria.max_risk
            )
        return self.statistic.tripped >= AT_TARGET or criteria.test.rejects(
            self.statistic.log_r, self._open_steps(unsettled, criteria), AT_TARGET
        )

    def lower_bound(self, unsettled: Tallies, criteria: RiskCriteria, guess: float) -> float:
        if criteria.counter.settings.alarm == "window":
            return self._window_bound(unsettled, criteria, at_least=0)
        test, statistic = criteria.test, self.statistic
        near = int(np.searchsorted(test.rates, guess, side="right")) - 1
        rate = test.highest_rejected(statistic.log_r, self._open_steps(unsettled, criteria), near)
        return test.bound(max(rate, statistic.tripped))

    def _open(self, unsettled: Tallies, criteria: RiskCriteria) -> tuple[Ints, Ints]:
        if criteria.counter.settings.errors_may_reverse:
            unsettled = unsettled.take(slice(0))
        return unsettled.since(self.statistic.restart)

    def _open_steps(self, unsettled: Tallies, criteria: RiskCriteria) -> CohortTrials:
        cohort, tally = self._open(unsettled, criteria)
        votes = criteria.counter.missing_as_right(tally)
        return criteria.steps(cohort, votes, self.statistic.last_trial_ms)

    def _window_bound(self, unsettled: Tallies, criteria: RiskCriteria, at_least: float) -> float:
        counter = criteria.counter
        settled = np.column_stack(counter.missing_left_out(self.statistic.window.rows))
        still_open = np.column_stack(counter.missing_as_right(self._open(unsettled, criteria)[1]))
        votes = newest(np.concatenate((settled, still_open)), lambda v: v[:, 1], criteria.window)
        errors, trials = votes.sum(axis=0)
        if errors <= at_least * trials:
            return 0.0
        return lower_bound_of(errors, trials, criteria.confidence)

    def measure(self, unsettled: Tallies, criteria: RiskCriteria, lower_bound: float) -> Measured:
        counter, window = criteria.counter, self._window(criteria)
        latest = np.concatenate((self.recent.rows, unsettled.by_cohort()[1]))
        latest = newest(latest, lambda t: t[:, CASES], criteria.window).sum(axis=0)
        still_open = unsettled.tally[unsettled.activation >= self.statistic.restart].sum(axis=0)
        collected = self.collected or Collected(-1)
        settled, open_votes = self.statistic.window.total, counter.missing_as_right(still_open)
        errors, trials = counter.missing_as_right(settled)
        at_worst = share(*counter.missing_as_wrong(settled))
        open_bound = 0.0
        if open_votes[0] > criteria.max_risk * open_votes[1]:
            open_bound = lower_bound_of(
                float(open_votes[0]), float(open_votes[1]), criteria.confidence
            )
        return Measured(
            lower_bound=lower_bound,
            window_is_full=window.trials >= criteria.window,
            error_rate_range=None if at_worst is None else (float(errors / trials), at_worst),
            unsettled_lower_bound=open_bound,
            unsettled=still_open,
            upper_bound=window.upper_bound,
            trials=window.trials,
            observed=share(*counter.missing_left_out(settled)),
            unsettled_error_rate=share(*open_votes),
            act_rate=share(latest[ACTS], latest[CASES]),
            recent=self.recent.total,
            recent_acts=self.recent_acts.total,
            errors_came_last=self.errors_came_last,
            episode_cases=counter.learnable(collected.tally),
            episode_pending=int(
                counted(unsettled.tally[unsettled.activation >= collected.episode].sum(axis=0))
            ),
        )


def share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
