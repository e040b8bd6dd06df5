"""Verdicts and the reasons for a hold. A batch carries each case's reasons as a bit mask."""

from enum import StrEnum
from functools import cache


class Verdict(StrEnum):
    ACT = "act"
    HOLD = "hold"


class Reason(StrEnum):
    WEAK_EVIDENCE = "weak_evidence"
    KNIFE_EDGE = "knife_edge"
    UNUSUAL_CASE = "unusual_case"
    LOW_SUPPORT = "low_support"
    UNKNOWN_ACTION = "unknown_action"
    INVALID_EVIDENCE = "invalid_evidence"
    STALE_EVIDENCE = "stale_evidence"
    NO_CERTIFICATE = "no_certificate"
    RISK_ABOVE_TARGET = "risk_above_target"
    OPERATOR_HOLD = "operator_hold"
    UNKNOWN_SEGMENT = "unknown_segment"
    UNCERTIFIED_SEGMENT = "uncertified_segment"
    ERROR_BUDGET = "error_budget"
    OVER_WEIGHT_CAP = "over_weight_cap"
    UNKNOWN_MODEL = "unknown_model"


BIT = {reason: 1 << position for position, reason in enumerate(Reason)}


@cache
def reasons_in(mask: int) -> tuple[Reason, ...]:
    """The reasons that a mask holds. Zero, which means act, holds none."""
    return tuple(reason for reason, bit in BIT.items() if mask & bit)
