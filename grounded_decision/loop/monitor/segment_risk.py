"""What the monitor knows of one segment: its settled state, and bounds with open cohorts on top."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.learn.statistics import lower_confidence_bound, upper_confidence_bound
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.monitor.sequential import (
    AT_TARGET,
    NONE_REJECTED,
    SequentialTest,
    Steps,
)
from grounded_decision.loop.monitor.tally import ACTS, CASES, COLUMNS, Tallies, acted, counted
from grounded_decision.loop.monitor.trials import SETTLED_COLUMNS, Reading, Thinning
from grounded_decision.loop.monitor.window import Window, newest
from grounded_decision.loop.relearn.attempt import PRIOR_CASES

_MARK_EVERY = PRIOR_CASES // 4

_upper_bound = lru_cache(maxsize=256)(upper_confidence_bound)
_lower_bound = lru_cache(maxsize=256)(lower_confidence_bound)


@dataclass(frozen=True, slots=True)
class Rules:
    """What follows from the settings and the params, the same for each segment."""

    reading: Reading
    test: SequentialTest
    max_risk: float
    # Of one segment's bounds, so that all hold together at the target's.
    confidence: float
    segments: int

    def steps(self, cohort: Ints, votes: tuple[Floats, Floats], after_ms: int) -> Steps:
        every_ms = self.reading.settings.false_alarm_every_ms
        return Steps.of(cohort, *votes, after_ms, every_ms, self.segments)


@dataclass(slots=True)
class Statistic:
    """The evidence on the params in force, from their last restart to the last settled cohort."""

    restart: int
    last_trial_ms: int
    log_r: Floats = field(default_factory=SequentialTest.start)
    # Set if a cohort rejected the target as it settled. Only a restart clears it, and only the
    # end of an alarm or new params restart, so the alarm is proposed until the log has it.
    tripped: int = NONE_REJECTED
    window: Window = field(default_factory=lambda: Window.of(SETTLED_COLUMNS))
    thinning: Thinning = field(default_factory=Thinning)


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
    trials: int = 0
    observed: float | None = None
    unsettled_error_rate: float | None = None
    act_rate: float | None = None
    recent: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))
    recent_acts: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))
    episode_cases: int = 0
    episode_pending: int = 0


@dataclass(slots=True)
class Watch:
    statistic: Statistic
    collected: Collected | None = None
    # The newest settled cases, acted on or not, for label coverage and the act rate.
    recent: Window = field(default_factory=Window)
    # The newest settled cohorts with acts. They still tell how acts are labelled during a hold.
    recent_acts: Window = field(default_factory=Window)
    # The last few cohorts in which the count of settled cases passed a multiple of _MARK_EVERY.
    marks: list[int] = field(default_factory=list)
    seen: int = 0

    def follow(self, segment: Segment) -> None:
        """Catch up with the control log's restarts and episodes."""
        if self.statistic.restart != segment.restart:
            self.statistic = Statistic(segment.restart, segment.restart_at_ms)
        if segment.episode is None:
            self.collected = None
        elif self.collected is None or self.collected.episode != segment.episode.offset:
            self.collected = Collected(segment.episode.offset)

    def settle(self, rows: Tallies, segmented_since: int, rules: Rules) -> None:
        reading, statistic = rules.reading, self.statistic
        size = reading.settings.window
        cohort, tally = rows.since(segmented_since)
        if not len(cohort):
            return
        self.recent.extend(tally, counted, size, most_rows=20)
        if len(with_acts := tally[acted(tally) > 0]):
            self.recent_acts.extend(with_acts, acted, size, most_rows=5)
        self._collect(rows, cohort, counted(tally))

        cohort, tally = rows.since(statistic.restart)
        if not len(cohort):
            return
        settled = statistic.thinning.settle(tally, reading.holds_are_trials)
        statistic.window.extend(settled, lambda t: reading.for_upper_bound(t)[1], size, 500)
        steps = rules.steps(cohort, reading.missing_left_out(settled), statistic.last_trial_ms)
        if reading.settings.alarm == "sequential":
            rate = max(statistic.tripped + 1, AT_TARGET)
            if rate < len(rules.test.rates) and rules.test.rejects(statistic.log_r, steps, rate):
                statistic.tripped = rules.test.highest_rejected(statistic.log_r, steps, rate)
        statistic.log_r = rules.test.advance(statistic.log_r, steps)
        statistic.last_trial_ms = steps.last_ms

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

    def exceeds_target(self, unsettled: Tallies, rules: Rules) -> bool:
        if rules.reading.settings.alarm == "window":
            return self._window_bound(unsettled, rules, at_least=rules.max_risk) > rules.max_risk
        return self.statistic.tripped >= AT_TARGET or rules.test.rejects(
            self.statistic.log_r, self._open_steps(unsettled, rules), AT_TARGET
        )

    def lower_bound(self, unsettled: Tallies, rules: Rules, guess: float) -> float:
        if rules.reading.settings.alarm == "window":
            return self._window_bound(unsettled, rules, at_least=0)
        test, statistic = rules.test, self.statistic
        near = int(np.searchsorted(test.rates, guess, side="right")) - 1
        rate = test.highest_rejected(statistic.log_r, self._open_steps(unsettled, rules), near)
        return test.bound(max(rate, statistic.tripped))

    def _open(self, unsettled: Tallies, rules: Rules) -> tuple[Ints, Ints]:
        if rules.reading.settings.errors_may_reverse:
            unsettled = unsettled.take(slice(0))
        return unsettled.since(self.statistic.restart)

    def _open_steps(self, unsettled: Tallies, rules: Rules) -> Steps:
        cohort, tally = self._open(unsettled, rules)
        votes = rules.reading.missing_as_right(tally)
        return rules.steps(cohort, votes, self.statistic.last_trial_ms)

    def _window_bound(self, unsettled: Tallies, rules: Rules, at_least: float) -> float:
        reading = rules.reading
        settled = np.column_stack(reading.missing_left_out(self.statistic.window.rows))
        still_open = np.column_stack(reading.missing_as_right(self._open(unsettled, rules)[1]))
        votes = newest(
            np.concatenate((settled, still_open)), lambda v: v[:, 1], reading.settings.window
        )
        errors, trials = votes.sum(axis=0)
        if errors <= at_least * trials:
            return 0.0
        return _lower_bound(_round_down(errors), _round_up(trials), rules.confidence)

    def measure(self, unsettled: Tallies, segmented_since: int, rules: Rules) -> Measured:
        reading, window = rules.reading, self.statistic.window.total
        errors, trials = reading.for_upper_bound(window)
        whole = _round_down(float(trials))
        latest = np.concatenate((self.recent.rows, unsettled.since(segmented_since)[1]))
        latest = newest(latest, lambda t: t[:, CASES], reading.settings.window).sum(axis=0)
        still_open = unsettled.tally[unsettled.activation >= self.statistic.restart].sum(axis=0)
        collected = self.collected or Collected(-1)
        return Measured(
            upper_bound=_upper_bound(min(_round_up(float(errors)), whole), whole, rules.confidence),
            trials=whole,
            observed=share(*reading.missing_left_out(window)),
            unsettled_error_rate=share(*reading.missing_as_right(still_open)),
            act_rate=share(latest[ACTS], latest[CASES]),
            recent=self.recent.total,
            recent_acts=self.recent_acts.total,
            episode_cases=reading.learnable(collected.tally),
            episode_pending=int(
                counted(unsettled.tally[unsettled.activation >= collected.episode].sum(axis=0))
            ),
        )


def share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


# Dividing by the cluster size leaves fractions, which are rounded against the claim being made.
def _round_up(votes: float) -> int:
    return math.ceil(votes - 1e-9)


def _round_down(votes: float) -> int:
    return math.floor(votes + 1e-9)
