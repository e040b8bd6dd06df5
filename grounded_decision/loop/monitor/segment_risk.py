"""What the monitor knows of one segment: its settled state, and bounds with open cohorts on top."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.learn.monitor import RiskMonitor, lower_bound_of
from grounded_decision.learn.window import Window, newest
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.monitor.alarm import AlarmStatistic, RiskCriteria, Votes
from grounded_decision.loop.monitor.sequential import CohortTrials
from grounded_decision.loop.monitor.tally import (
    ACTS,
    CASES,
    COLUMNS,
    ERRORS,
    HELD_LABELLED,
    HELD_MISSING,
    MISSING,
    RIGHT,
    WRONG,
    Tallies,
    acted,
    counted,
    total,
)
from grounded_decision.loop.monitor.trials import SETTLED_COLUMNS, HoldThinning
from grounded_decision.loop.monitor.uncounted import RecentGrowth
from grounded_decision.loop.relearn.attempt import PRIOR_CASES
from grounded_decision.policy.target import RiskTarget

_MARK_EVERY = PRIOR_CASES // 4


@dataclass(slots=True, kw_only=True)
class RiskEvidence(AlarmStatistic):
    """The evidence on the params in force, from their last restart to the last settled cohort."""

    restart: int
    window: Window = field(default_factory=lambda: Window.of(SETTLED_COLUMNS))
    thinning: HoldThinning = field(default_factory=HoldThinning)
    # Of all reported errors, where only an audit sample is counted above.
    all_reported: AlarmStatistic | None = None

    @classmethod
    def of(cls, segment: Segment) -> Self:
        return cls(restart=segment.restart, last_trial_ms=segment.restart_at_ms)

    def beyond_the_sample(self) -> AlarmStatistic:
        self.all_reported = self.all_reported or AlarmStatistic(last_trial_ms=self.last_trial_ms)
        return self.all_reported


@dataclass(slots=True)
class Collected:
    """The settled cases of an episode."""

    episode: int
    # Re-learning reads from this cohort on: far enough back for the prior cases.
    since_cohort: int = 0
    tally: Ints = field(default_factory=lambda: np.zeros(COLUMNS, np.int64))


@dataclass(frozen=True, slots=True)
class OpenCohorts:
    """A segment's unsettled cohorts, read once for the alarm and for the status."""

    tallies: Tallies
    # The errors and trials that the alarm may count.
    votes: tuple[Floats, Floats]
    # Each with those cohorts as it reads them.
    statistics: list[tuple[AlarmStatistic, CohortTrials]]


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
    unheard_acts: int = 0
    # Whether any act has had an outcome.
    ever_heard: bool = False
    # Of all acts and of the wrong ones, unsettled cases included.
    weight_totals: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))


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
    # These two are in the parts of the segment's scale: of recent acts; of all acts and errors.
    settled_weight: RecentGrowth = field(default_factory=RecentGrowth)
    weight_totals: tuple[int, int] = (0, 0)
    # The acts whose silence says nothing, since one of them last had an outcome.
    unheard_acts: int = 0

    def follow(self, segment: Segment) -> None:
        """Catch up with the control log's restarts and episodes."""
        if self.statistic.restart != segment.restart:
            self.statistic = RiskEvidence.of(segment)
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

        weights = rows.weights[rows.cohort > last - span_ms]
        self.settled_weight.note(
            last, self.settled_weight.total + int(acted(weights).sum()), span_ms
        )
        self.weight_totals = self._weight_totals(rows)
        after = rows.cohort[rows.heard > 0].max(initial=0)
        self.unheard_acts *= not after
        self.unheard_acts += int(tally[cohort > after, MISSING].sum())

        cohort, tally = criteria.weighed(rows).since(statistic.restart)
        if not len(cohort):
            return
        if criteria.is_sampled:
            statistic.beyond_the_sample().settle((cohort, counter.all_reported(tally)), criteria)
        settled = statistic.thinning.settle(tally, counter)
        self._window(criteria).record_cohorts(settled)
        statistic.settle((cohort, counter.missing_left_out(settled)), criteria)

    def _weight_totals(self, further: Tallies) -> tuple[int, int]:
        (acts, errors), sums = self.weight_totals, total(further.weights)
        return acts + int(sums[ACTS]), errors + int(sums[ERRORS])

    def learnable(self, criteria: RiskCriteria) -> tuple[int, bool]:
        """The episode's cases that re-learning can use, and whether only audited ones are."""
        tally = (self.collected or Collected(-1)).tally
        if criteria.holds_audited and tally[HELD_MISSING] > tally[HELD_LABELLED]:
            return int(counted(tally) * criteria.holds_audited), True
        return criteria.counter.learnable(tally), False

    def _window(self, criteria: RiskCriteria) -> RiskMonitor:
        target, counter = RiskTarget(criteria.max_risk, criteria.confidence), criteria.counter
        counts, size = self.statistic.window, criteria.window
        return RiskMonitor(
            target,
            size,
            counts=counts,
            count=counter.for_upper_bound,
            most_rows=criteria.window_rows,
        )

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

    def read(self, unsettled: Tallies, criteria: RiskCriteria) -> OpenCohorts:
        counter, own = criteria.counter, self.statistic
        final = unsettled.take(slice(0)) if counter.settings.errors_may_reverse else unsettled
        cohort, tally = criteria.weighed(final).since(own.restart)
        votes = counter.missing_as_right(tally)
        read: list[tuple[AlarmStatistic, Votes]] = [(own, (cohort, votes))]
        if criteria.is_sampled:
            read.append((own.beyond_the_sample(), (cohort, counter.all_reported(tally))))
        return OpenCohorts(unsettled, votes, [(s, s.steps(each, criteria)) for s, each in read])

    def exceeds_target(self, unsettled: OpenCohorts, criteria: RiskCriteria) -> bool:
        if criteria.counter.settings.alarm == "window":
            return (
                self._window_bound(unsettled, criteria, at_least=criteria.max_risk)
                > criteria.max_risk
            )
        return any(each.exceeds_target(steps, criteria) for each, steps in unsettled.statistics)

    def lower_bound(self, unsettled: OpenCohorts, criteria: RiskCriteria, guess: float) -> float:
        if criteria.counter.settings.alarm == "window":
            return self._window_bound(unsettled, criteria, at_least=0)
        return max(each.lower_bound(steps, criteria, guess) for each, steps in unsettled.statistics)

    def _window_bound(
        self, unsettled: OpenCohorts, criteria: RiskCriteria, at_least: float
    ) -> float:
        counter = criteria.counter
        settled = np.column_stack(counter.missing_left_out(self.statistic.window.rows))
        still_open = np.column_stack(unsettled.votes)
        votes = newest(np.concatenate((settled, still_open)), lambda v: v[:, 1], criteria.window)
        errors, trials = votes.sum(axis=0)
        if errors <= at_least * trials:
            return 0.0
        return lower_bound_of(errors, trials, criteria.confidence)

    def measure(self, unsettled: Tallies, criteria: RiskCriteria, lower_bound: float) -> Measured:
        counter, window = criteria.counter, self._window(criteria)
        latest = np.concatenate((self.recent.rows, unsettled.by_cohort()[1]))
        latest = newest(latest, lambda t: t[:, CASES], criteria.window).sum(axis=0)
        since_restart = unsettled.decided_since(self.statistic.restart)
        still_open = total(criteria.weighed(since_restart).tally)
        acts, errors_of_acts = map(criteria.scale.weight_of, self._weight_totals(unsettled))
        heard = self.recent_acts.dropped + self.recent_acts.total + total(unsettled.tally)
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
            unsettled=total(since_restart.tally),
            upper_bound=window.upper_bound,
            trials=window.trials,
            observed=share(*counter.missing_left_out(settled)),
            unsettled_error_rate=share(*open_votes),
            act_rate=share(latest[ACTS], latest[CASES]),
            recent=_as_audited(self.recent.total, criteria),
            recent_acts=self.recent_acts.total,
            errors_came_last=self.errors_came_last,
            unheard_acts=0 if unsettled.heard.any() else self.unheard_acts,
            ever_heard=bool(heard[RIGHT] or heard[WRONG]),
            weight_totals=(acts, errors_of_acts),
            episode_cases=self.learnable(criteria)[0],
            episode_pending=int(counted(total(unsettled.decided_since(collected.episode).tally))),
        )


def _as_audited(recent: Ints, criteria: RiskCriteria) -> Ints:
    """Held cases outside the audit sample are not missed, so long as those within it are heard."""
    holds = recent[HELD_LABELLED] + recent[HELD_MISSING]
    if criteria.holds_audited and recent[HELD_LABELLED] + 3 > criteria.holds_audited * holds / 2:
        recent[HELD_MISSING] = 0
    return recent


def share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
