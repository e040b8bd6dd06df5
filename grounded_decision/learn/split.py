"""The parts of a history."""

import operator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Bools, History
from grounded_decision.errors import UserError
from grounded_decision.gate import invalid_evidence
from grounded_decision.learn.recipe import Recipe
from grounded_decision.policy.checks import is_weight

# With this many calibration cases of its own, a history is better off without earlier ones.
_ENOUGH_TO_CALIBRATE = 1_000
_FEWEST_ERRORS = 24


class Part(IntEnum):
    CALIBRATION = 0
    HOLDOUT = 1
    RISK = 2


@dataclass(frozen=True, slots=True)
class Split:
    """Each case labelled with its part, which spares a shuffled copy of the history."""

    # The history's own cases, then any prior ones.
    history: History
    prior_cases: int
    parts: NDArray[np.int8]
    # A case with no outcome counts as wrong, so that nothing unobserved is certified.
    wrong: Bools
    invalid: Bools

    def size(self, part: Part) -> int:
        return int(np.count_nonzero(self.parts == part.value))


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**64:
        raise UserError(f"seed must be a whole number from 0 to 2^64 - 1, not {seed}")
    return operator.index(seed)


def split_history(
    history: History, recipe: Recipe, seed: int, prior: History | None, weight_by: str | None
) -> Split:
    if prior is not None and weight_by:
        prior = prior.take(is_weight(prior.cases.weights(weight_by)))
    count, graph = len(history), recipe.tries_graph(history.cases)
    calibration, holdout = recipe.set_aside(count, graph=graph)
    spare = round(recipe.calibration_fraction * count)
    # Nor is a prior of use when it is smaller than the part that it would replace.
    if prior is not None and spare < min(_ENOUGH_TO_CALIBRATE, len(prior)):
        history, calibration = History.concatenate([history, prior]), 0
    if calibration + holdout >= count > 0:
        raise UserError(f"the fractions leave no risk part among {count:,} cases")

    wrong = history.action_was_correct != 1
    parts = np.full(len(history), Part.RISK, np.int8)
    parts[count:] = Part.CALIBRATION
    if calibration or holdout:
        order = np.random.default_rng(seed).permutation(count)
        if graph and recipe.name == "wide":
            calibration = _until_enough_errors(wrong[order[:calibration]])
        parts[order[:calibration]] = Part.CALIBRATION
        parts[order[calibration : calibration + holdout]] = Part.HOLDOUT
    invalid = invalid_evidence(history.cases)
    if weight_by:
        invalid |= ~is_weight(history.cases.weights(weight_by))
    return Split(history, len(history) - count, parts, wrong, invalid)


def _until_enough_errors(wrong: Bools) -> int:
    """How many of these calibration cases to keep. A forecast is as good as its errors are many.

    Where it stops depends only on the cases before that, so the rest stay a fair sample.
    """
    enough = np.searchsorted(wrong.cumsum(), max(len(wrong) / 10, _FEWEST_ERRORS)) + 1
    return min(max(int(enough), len(wrong) // 2), len(wrong))
