"""Deciding one case."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Self

from grounded_decision.cases.schema import RANGES
from grounded_decision.errors import UserError
from grounded_decision.policy.checks import (
    conformal_p_value,
    evidence_strength,
    is_clear_of_line,
    is_strong,
    is_supported,
    is_usual,
    log_size,
)
from grounded_decision.reasons import BIT, Reason, Verdict, reasons_in


@dataclass(frozen=True, slots=True)
class EvidenceSnapshot:
    """What is known of one case. None stands for absent; only `label_score` is required."""

    n: float | None = None
    degree: float | None = None
    lambda_hat: float | None = None
    p_hat: float | None = None
    p_threshold: float | None = None
    label_score: float | None = None
    support: float | None = None
    # The calibration scores of the proposed action, in any order.
    scores: Sequence[float] | None = ()


class Calibration(tuple[float, ...]):
    """Sorted calibration scores, with what their params know about the action and the scores."""

    score_range: tuple[float, float]
    # The reason to hold whatever the evidence says, as a mask, or 0.
    refusal: int
    # Any score above this is unusual.
    highest: float

    def __new__(
        cls,
        scores: Iterable[float],
        score_range: tuple[float, float] = RANGES["label_score"],
        refusal: int = 0,
        highest: float = math.inf,
    ) -> Self:
        calibration = super().__new__(cls, sorted(scores))
        calibration.score_range = score_range
        calibration.refusal = refusal
        calibration.highest = highest
        return calibration


@dataclass(frozen=True, slots=True)
class Limits:
    """The settings of the four checks."""

    reconstruction_margin: float = 0.05
    operational_fk_prefactor: float = 1.0
    conformal_alpha: float = 0.05
    min_support: float = 0.0
    require_support: bool = False

    def __post_init__(self) -> None:
        for name in SETTING_RANGES:
            check_setting(name, getattr(self, name))


SETTING_RANGES = {
    "reconstruction_margin": (-math.inf, math.inf),
    "operational_fk_prefactor": (0.0, math.inf),
    "conformal_alpha": (0.0, 1.0),
    "min_support": (0.0, 1.0),
}


def check_setting(kind: str, value: float, name: str = "") -> None:
    """Refuse a value that the `Limits` field `kind` cannot have, calling it `name`."""
    low, high = SETTING_RANGES[kind]
    if not (low <= value <= high and math.isfinite(value)):
        raise UserError(f"{name or kind} must be a finite number in [{low}, {high}], not {value}")


# A starting point with no certificate behind it.
DEFAULT_LIMITS = Limits()


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Verdict
    reasons: tuple[Reason, ...]


@cache
def _decision(mask: int) -> Decision:
    return Decision(Verdict.HOLD if mask else Verdict.ACT, reasons_in(mask))


_INVALID = _decision(BIT[Reason.INVALID_EVIDENCE])
_WEAK, _KNIFE_EDGE = BIT[Reason.WEAK_EVIDENCE], BIT[Reason.KNIFE_EDGE]
_UNUSUAL, _LOW_SUPPORT = BIT[Reason.UNUSUAL_CASE], BIT[Reason.LOW_SUPPORT]
_read_fields = attrgetter(*RANGES)
_FIELD_RANGES = tuple(RANGES.values())


def decide(evidence: EvidenceSnapshot, limits: Limits = DEFAULT_LIMITS) -> Decision:
    """Act if all four checks pass. Otherwise hold, and name each that failed."""
    values = []
    try:
        for value, (low, high) in zip(_read_fields(evidence), _FIELD_RANGES):  # noqa: B905
            if value is None:
                values.append(math.nan)
            # ldexp(x, 0) widens any number to a float and, unlike float(), refuses text.
            elif low <= (number := math.ldexp(value, 0)) <= high:
                values.append(number)
            else:
                return _INVALID
    except (TypeError, OverflowError):
        return _INVALID
    score, n, degree, lambda_hat, p_hat, line, support = values

    scores = evidence.scores
    if not isinstance(scores, Calibration):
        scores = Calibration(() if scores is None else scores)
        if not all(map(math.isfinite, scores)):
            return _INVALID
    low, high = scores.score_range
    if not low <= score <= high:
        return _INVALID
    if scores.refusal:
        return _decision(scores.refusal)

    mask = 0
    if not is_strong(evidence_strength(degree, lambda_hat), limits.reconstruction_margin):
        mask |= _WEAK
    if not is_clear_of_line(p_hat, line, log_size(n), limits.operational_fk_prefactor):
        mask |= _KNIFE_EDGE
    count = len(scores)
    p_value = conformal_p_value(count - bisect_left(scores, score), count)
    if score > scores.highest or not is_usual(p_value, limits.conformal_alpha):
        mask |= _UNUSUAL
    if not is_supported(support, limits.min_support, not limits.require_support):
        mask |= _LOW_SUPPORT
    return _decision(mask)
