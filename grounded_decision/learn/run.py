"""The full record of one run of the learner."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

import numpy as np

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.learn.procedures import Tests
from grounded_decision.learn.rate_tests import RateTest
from grounded_decision.learn.recency import Timeline
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import LearnedParameters


@dataclass(frozen=True, slots=True)
class CandidateTest:
    """One setting and its numbers of cases on the risk part. `p_value` goes by their weights."""

    index: int
    reconstruction_margin: float
    window_prefactor: float
    decision_line: float | None
    conformal_alpha: float
    minimum_support: float
    acts: int
    errors: int
    trials: int
    p_value: float
    # The place in the sequence; for a candidate left out of it, its length plus `index`.
    order: int
    tested: bool
    certified: bool


@dataclass(frozen=True, eq=False)
class Candidates(Sequence[CandidateTest]):
    """All candidates in grid order, held as arrays. An exact p-value is found when it is read."""

    grid: ParameterGrid
    max_risk: float
    acts: Ints
    errors: Ints
    trials: Ints
    tests: Tests
    test: RateTest
    # In weight, if cases are weighed.
    error_rates: Floats

    @cached_property
    def order(self) -> Ints:
        planned = self.tests.indices
        order = len(planned) + np.arange(len(self))
        order[planned] = np.arange(len(planned))
        return order

    @cached_property
    def levels(self) -> Floats:
        """The level that each had to reach, or 0 if it was not tested."""
        levels = np.zeros(len(self))
        levels[self.tests.indices] = self.tests.levels
        return levels

    @cached_property
    def certified(self) -> Bools:
        certified = np.zeros(len(self), bool)
        certified[self.tests.indices[self.tests.certified]] = True
        return certified

    @cached_property
    def log_p_values(self) -> Floats:
        """Natural logarithms in floats, for charts: quick, and they do not underflow."""
        return self.test.log_p_values(slice(None))

    def __len__(self) -> int:
        return len(self.acts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    @overload
    def __getitem__(self, index: int) -> CandidateTest: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[CandidateTest, ...]: ...
    def __getitem__(self, index: int | slice) -> CandidateTest | tuple[CandidateTest, ...]:
        if isinstance(index, slice):
            return tuple(self[each] for each in range(len(self))[index])
        index = range(len(self))[index]
        errors, trials = int(self.errors[index]), int(self.trials[index])
        return CandidateTest(
            index,
            *self.grid.settings(index),
            acts=int(self.acts[index]),
            errors=errors,
            trials=trials,
            p_value=self.test.p_value(index),
            order=int(self.order[index]),
            tested=bool(self.levels[index]),
            certified=bool(self.certified[index]),
        )


@dataclass(frozen=True, slots=True)
class LearningRun:
    learned: LearnedParameters
    candidates: Candidates
    # That of the first test, but for a wide sequence, whose starts share it. `candidates.levels`
    # has the level of each.
    significance_per_test: float
    # The grid index of the choice, or None when nothing was certified.
    chosen: int | None
    # The dated trials of the first choice.
    timeline: Timeline | None = field(default=None, compare=False, repr=False)
