"""What release 0.1.0 stored, as today's records. Those that only gained fields need nothing."""

from typing import Any

_DECISION = "decided_at:i8 cohort:i8 activation:i8 segment:i2 kind:u1 evidence:7f8"
_DECISION_BYTES = 83
_RESULT, _RESULT_BYTES = "labelled_at:i8 label:u1", 9


def entry(old: Any) -> Any:
    """Of the ledger, or a block of pending cases."""
    match old:
        case [0, case_ids, packed, actions, dict(fields)]:
            return [0, case_ids, packed, fields | {"proposed_action": actions}, _DECISION]
        case [1, case_ids, packed]:
            return [1, case_ids, packed, {}, "timestamp:i8 cohort:i8 correct:b1"]
    return old


def settled(old: Any) -> Any:
    decisions, results = old
    _, case_ids, packed, texts, _ = entry(decisions)
    rows = zip(_rows(packed, _DECISION_BYTES), _rows(results, _RESULT_BYTES), strict=True)
    return [case_ids, b"".join(map(b"".join, rows)), texts, f"{_DECISION} {_RESULT}"]


def _rows(packed: bytes, width: int) -> list[bytes]:
    return [packed[start : start + width] for start in range(0, len(packed), width)]


def header(old: Any) -> Any:
    match old:
        case {"clock": {"heartbeats": True, "alive_at": alive_at} as clock}:
            return old | {"clock": clock | {"sources": {"": alive_at}}}
    return old


def snapshot(old: Any) -> Any:
    match old:
        case {"watches": segments}:
            return old | {"segments": segments}
    return old
