"""The four checks. `decide`, the learner and the gate all call these and nothing else.

They use only operators that floats and numpy arrays share and that IEEE 754 rounds in one way, so
one case and a batch cannot disagree. NaN stands for an absent input.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

from grounded_decision.cases.schema import WEIGHT_RANGE

# A float or a bool, or an array of them.
Values: TypeAlias = Any

# Margins that let every case through, and none in practice.
MARGIN_OFF = -2.0
MARGIN_CLOSED = 1e12


def evidence_strength(degree: Values, lambda_hat: Values) -> Values:
    return degree * (lambda_hat * lambda_hat)


def is_strong(strength: Values, margin: Values) -> Values:
    """Reconstruction. An absent strength counts as 0."""
    return (strength > 1 + margin) | (1 + margin < 0)


def log_size(n: float) -> float:
    """ln(n), or NaN where the window around the line is unbounded."""
    return math.log(n) if n > 1 else math.nan


def is_clear_of_line(p_hat: Values, line: Values, log_n: Values, prefactor: Values) -> Values:
    """Knife edge. Comparisons with NaN leave only the second clause, for absent inputs."""
    distance = abs(p_hat - line)
    return (distance > prefactor / log_n) | ((prefactor == 0) & (distance != 0))


def conformal_p_value(scores_at_least_as_high: Values, score_count: Values) -> Values:
    return (1 + scores_at_least_as_high) / (1 + score_count)


def is_usual(p_value: Values, alpha: Values) -> Values:
    """Unusual case."""
    return p_value > alpha


def highest_usual_score(sorted_scores: Sequence[float], alpha: float) -> float:
    """`is_usual` solved for the score: it passes exactly when `label_score` is at most this."""
    count = len(sorted_scores)
    # The fewest scores that must be as high. Rounding can move it by one, so start below.
    needed = max(int(alpha * (count + 1)) - 2, 0)
    while not is_usual(conformal_p_value(needed, count), alpha):
        needed += 1
    if needed == 0:
        return math.inf
    return sorted_scores[count - needed] if needed <= count else -math.inf


def top_of_float32(score: float) -> float:
    """The highest number that is the same float32, which bounds every way of printing that."""
    if not 0 < abs(score) < 1e38:
        return score
    (bits,) = struct.unpack("i", struct.pack("f", score))
    single, above = struct.unpack("2f", struct.pack("2i", bits, bits + (1 if bits >= 0 else -1)))
    return max(score, math.nextafter((single + above) / 2, -math.inf)) if single else score


def is_weight(weight: Values) -> Values:
    return (weight >= WEIGHT_RANGE[0]) & (weight <= WEIGHT_RANGE[1])


def is_supported(support: Values, minimum: Values, may_be_absent: Values) -> Values:
    """Support."""
    return (support >= minimum) | ((support != support) & may_be_absent)
