"""Act on a model's proposals only as far as a certified error rate allows."""

from grounded_decision.policy.decision import (
    DEFAULT_LIMITS,
    Decision,
    EvidenceSnapshot,
    Limits,
    decide,
)
from grounded_decision.reasons import Reason, Verdict

__all__ = [
    "DEFAULT_LIMITS",
    "Decision",
    "EvidenceSnapshot",
    "Limits",
    "Reason",
    "Verdict",
    "decide",
]
