"""The JSON events on the users' topics: evidence and outcomes in, decisions out."""

from grounded_decision.cases.schema import MAX_TEXT_CHARACTERS
from grounded_decision.events.decisions import (
    DecisionEvent,
    Evidence,
    encode_decisions,
    evidence_of,
)
from grounded_decision.events.evidence import (
    EvidenceBatch,
    check_evidence_mapping,
    decode_evidence,
    evidence_hint,
)
from grounded_decision.events.outcomes import (
    check_outcome_mapping,
    decode_outcomes,
    outcome_hint,
)
from grounded_decision.events.passing import check_pass_through, pass_through
from grounded_decision.events.records import MAX_NESTING, MAX_RECORD_BYTES, Record, name_format
from grounded_decision.events.writing import encode_evidence, encode_heartbeat, encode_outcomes

__all__ = [
    "MAX_NESTING",
    "MAX_RECORD_BYTES",
    "MAX_TEXT_CHARACTERS",
    "DecisionEvent",
    "Evidence",
    "EvidenceBatch",
    "Record",
    "check_evidence_mapping",
    "check_outcome_mapping",
    "check_pass_through",
    "decode_evidence",
    "decode_outcomes",
    "encode_decisions",
    "encode_evidence",
    "encode_heartbeat",
    "encode_outcomes",
    "evidence_hint",
    "evidence_of",
    "name_format",
    "outcome_hint",
    "pass_through",
]
