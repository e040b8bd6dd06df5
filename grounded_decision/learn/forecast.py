"""What the calibration cases predict of each candidate. It only ever orders the tests."""

import math
from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.learn.betting import BETS
from grounded_decision.learn.counting import ALPHA_AXIS, by_candidate
from grounded_decision.learn.weighing import typical_size
from grounded_decision.policy.grid import ParameterGrid

# A weak prior on the model: errors grow with the score, and a graph check must show its worth.
_PRIOR_SLOPE = 0.6
_INTERCEPT_PRECISION, _SCORE_PRECISION, _GRAPH_PRECISION = 0.3, 5.0, 20.0
# The score's slope may differ in each unit from these log odds of rank. With one slope, the errors
# behind a cliff in the score would be smeared over the clean cases before it.
_BENDS = np.array([-1.5, -0.5, 0.5, 1.5])
_BEND_PRECISION = 1.0
# The model's weight starts at a half, and has halved by this many calibration errors.
_ERRORS_TO_HALVE = 400
# As many errors as it takes to half believe that they weigh more, or less, than their cells do.
_ERRORS_TO_TILT = 3


@dataclass(frozen=True, slots=True)
class Forecast:
    """Each candidate's acts and errors among `cases`, and the size of the part they stand for."""

    acts: Ints | Floats
    errors: Floats
    cases: float
    risk_cases: float

    @property
    def scale(self) -> float:
        return self.risk_cases / (self.cases or 1)


def weighted_forecast(
    grid: ParameterGrid,
    sizes: Floats,
    rates: Floats,
    wrong_sizes: Floats,
    *,
    total: float,
    scale: float,
) -> Forecast:
    """From each cell's total size and share of errors, as if in cases of an unweighted test.

    At the highest bet, a right trial of size x proves as much as that bet times x such cases do.
    """
    errors, prior = sizes * rates, _ERRORS_TO_TILT * (typical_size(wrong_sizes) or 1)
    errors *= (wrong_sizes.sum() + prior) / (errors[0].sum() + prior)
    acts, errors = (by_candidate(_rounded(BETS[0] * each, 24), grid) for each in (sizes, errors))
    return Forecast(acts, errors, BETS[0] * total, BETS[0] * total * scale)


def smoothed_errors(cases: Ints, errors: Ints, max_risk: float) -> Floats:
    """Errors in each cell of the grid, drawn towards a logistic model of the checks passed.

    A few hundred cases hold only a handful of errors, and among thousands of candidates some miss
    them all by luck. The model alone would do harm where it fits badly, so the two are mixed.
    """
    cells = np.unravel_index(np.flatnonzero(cases > 0), cases.shape)
    size, wrong = cases[cells], errors[cells]
    total, total_wrong = size.sum(), wrong.sum()
    features = np.ones((1 + cases.ndim, len(size)))
    for axis, passed in enumerate(cells):
        at_level = np.bincount(passed, size)
        rank = (at_level.cumsum() - at_level / 2 + 0.5) / (total + 1)
        features[1 + axis] = np.log((1 - rank) / rank)[passed]
    bends = np.clip(features[1 + ALPHA_AXIS] - _BENDS[:, None], 0, 1)
    features = np.concatenate([features, bends])

    mean, precision = np.zeros(len(features)), np.full(len(features), _GRAPH_PRECISION)
    mean[0], precision[0] = math.log(max(max_risk, 1e-6)), _INTERCEPT_PRECISION
    mean[1 + ALPHA_AXIS], precision[1 + ALPHA_AXIS] = _PRIOR_SLOPE, _SCORE_PRECISION
    precision[-len(_BENDS) :] = _BEND_PRECISION
    weights = mean.copy()
    weights[0] = math.log((total_wrong + 0.5) / (total - total_wrong + 0.5))
    for _ in range(12):  # Newton's method, with short steps so that it cannot run away
        rate = _rates(weights, features)
        gradient = (features * (wrong - size * rate)).sum(axis=1) - precision * (weights - mean)
        curvature = np.einsum("ik,jk", features * (size * rate * (1 - rate)), features)
        step = np.linalg.solve(curvature + np.diag(precision), gradient)
        longest = np.abs(step).max()
        weights += step / max(longest, 1.0)
        if longest < 0.01:
            break

    trust = 0.5 / (1 + total_wrong / _ERRORS_TO_HALVE)
    smoothed = np.zeros(cases.shape)
    smoothed[cells] = trust * size * _rates(weights, features) + (1 - trust) * wrong
    return _rounded(smoothed, 16)


def _rounded(values: Floats, bits: int) -> Floats:
    """Whole multiples of a power of two add up exactly, and hide the platform's last bits."""
    rounded: Floats = np.rint(values * 2**bits) / 2**bits
    return rounded


def _rates(weights: Floats, features: Floats) -> Floats:
    # einsum, because a matrix product would wake a pool of threads for microseconds of work.
    rate: Floats = 0.5 + 0.5 * np.tanh(np.einsum("i,ik", weights, features) / 2)
    return rate
