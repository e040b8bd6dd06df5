"""The JSON events on the users' topics: evidence and outcomes in, decisions out."""

from grounded_decision.events.decisions import DecisionEvent, encode_decisions
from grounded_decision.events.evidence import (
    Evidence,
    EvidenceBatch,
    decode_evidence,
    encode_evidence,
    evidence_of,
)
from grounded_decision.events.outcomes import decode_outcomes, encode_heartbeat, encode_outcomes
from grounded_decision.events.records import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    MAX_TEXT_CHARACTERS,
    name_format,
)

__all__ = [
    "MAX_NESTING",
    "MAX_RECORD_BYTES",
    "MAX_TEXT_CHARACTERS",
    "DecisionEvent",
    "Evidence",
    "EvidenceBatch",
    "decode_evidence",
    "decode_outcomes",
    "encode_decisions",
    "encode_evidence",
    "encode_heartbeat",
    "encode_outcomes",
    "evidence_of",
    "name_format",
]
