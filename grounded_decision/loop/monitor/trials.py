"""How a tally becomes errors and trials. The readings differ in a case with no outcome.

A case that weighs a share x of the cap is x trials, and x errors if it is wrong. By convexity the
alarm's likelihood ratios then still have a mean of at most 1 while the weighted rate is in target.
"""

from dataclasses import dataclass, field

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.learn.window import newest
from grounded_decision.loop.monitor.tally import (
    ACTS,
    CASES,
    ERRORS,
    HELD_LABELLED,
    HELD_MISSING,
    MISSING,
    WRONG,
    acted,
    counted,
    labelled,
)
from grounded_decision.loop.records.settings import Settings

# A settled row is a tally's first six columns and then its thinned holds, in parts of a case.
_THINNED, _PARTS = 6, 2**16
SETTLED_COLUMNS = 7
# The share is unbiased at any number. A small one soon follows a feed that changes.
_COVERAGE_ACTS = 50
# Weights are tallied in this many parts of their cap.
PER_WEIGHTED_TRIAL = 2**14


@dataclass(slots=True)
class HoldThinning:
    """Where acts without an outcome are left out, as large a share of the holds must be.

    A cohort may have few acts or none, so the share is taken over it and as many earlier ones as
    make up _COVERAGE_ACTS.
    """

    # The acts of those cohorts, and how many of them have an outcome.
    earlier: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))

    def settle(self, tally: Ints, counter: "TrialCounter") -> Ints:
        """The settled rows of the next cohorts."""
        rows = np.zeros((len(tally), SETTLED_COLUMNS), np.int64)
        rows[:, :_THINNED] = tally[:, :_THINNED]
        if counter.holds_are_trials:
            holds = tally[:, HELD_LABELLED] + tally[:, HELD_MISSING]
            coverage = self._coverage(tally, _COVERAGE_ACTS * counter.per_trial)
            rows[:, _THINNED] = np.rint(coverage * holds * _PARTS)
        return rows

    def _coverage(self, tally: Ints, least: int) -> Floats:
        own = np.column_stack((acted(tally), acted(tally) - tally[:, MISSING]))
        cohorts = np.concatenate((self.earlier, own))
        sums = np.concatenate((np.zeros((1, 2), np.int64), cohorts.cumsum(axis=0)))
        ends = sums[-len(tally) :]
        starts = np.searchsorted(sums[:, 0], ends[:, 0] - least, side="right") - 1
        acts, known = (ends - sums[np.maximum(starts, 0)]).T
        self.earlier = newest(cohorts[cohorts[:, 0] > 0], lambda c: c[:, 0], least)
        return np.where(acts > 0, known / np.maximum(acts, 1), 1.0)


@dataclass(frozen=True, slots=True)
class TrialCounter:
    settings: Settings
    # Under `false_act_rate` a held case is a trial, and can never be an error.
    holds_are_trials: bool
    # What a tally has for one whole trial: a case, or with weights one at the cap.
    per_trial: int = 1

    def all_reported(self, tally: Ints) -> tuple[Floats, Floats]:
        """Every error that was reported, over all acts, in the audit sample or not."""
        return self._votes(tally[..., ERRORS], tally[..., CASES if self.holds_are_trials else ACTS])

    def missing_as_right(self, tally: Ints) -> tuple[Floats, Floats]:
        """For the alarm before a cohort settles: errors that come early cannot inflate the rate."""
        return self._votes(tally[..., WRONG], acted(tally) + self._holds(tally))

    def missing_left_out(self, settled: Ints) -> tuple[Floats, Floats]:
        """For the alarm once a cohort has settled: thin labels cannot dilute the rate."""
        known = acted(settled) - settled[..., MISSING]
        return self._votes(settled[..., WRONG], known + settled[..., _THINNED] / _PARTS)

    def for_upper_bound(self, settled: Ints) -> tuple[Floats, Floats]:
        """Missing counts as wrong, unless the user has declared that it is missing at random."""
        if self.settings.missing_at_random:
            return self.missing_left_out(settled)
        return self.missing_as_wrong(settled)

    def missing_as_wrong(self, settled: Ints) -> tuple[Floats, Floats]:
        errors = settled[..., WRONG] + settled[..., MISSING]
        return self._votes(errors, acted(settled) + self._holds(settled))

    def learnable(self, tally: Ints) -> int:
        """How many of the cases re-learning can use."""
        return int(labelled(tally) if self.settings.missing_at_random else counted(tally))

    def _holds(self, tally: Ints) -> Ints | int:
        return tally[..., HELD_LABELLED] + tally[..., HELD_MISSING] if self.holds_are_trials else 0

    def _votes(self, errors: Ints, trials: Ints | Floats) -> tuple[Floats, Floats]:
        one = self.settings.cluster_size * self.per_trial
        return errors / one, trials / one
