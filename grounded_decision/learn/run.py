"""The full record of one run of the learner."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

import numpy as np

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.learn.procedures import Tests
from grounded_decision.learn.statistics import p_value_risk_below
from grounded_decision.learn.tails import log_tails
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import LearnedParameters


@dataclass(frozen=True, slots=True)
class CandidateTest:
    """One setting and its counts on the risk part."""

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
        return log_tails(self.errors, self.trials, self.max_risk)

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
            p_value=p_value_risk_below(errors, trials, self.max_risk),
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
    # The time of each dated trial of the first choice, and whether it was wrong.
    timeline: tuple[Ints, Bools] | None = field(default=None, compare=False, repr=False)
