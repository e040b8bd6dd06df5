"""The job that a Python peer runs, one case at a time, apart from how it is wired to Kafka.

It is written apart from the library, because the peers' environments lack it and a per-case rule
suits them best. The harness compares their decisions with the library's.
"""

import gc
import math
import mmap
import os
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

# Millions of long-lived objects make Python's default collections the main cost of a large state.
gc.set_threshold(100_000, 50, 100)


class Config(msgspec.Struct):
    broker: str
    app: str
    evidence_topic: str
    outcomes_topic: str
    decisions_topic: str
    settled_topic: str
    partitions: int
    whole_job: bool
    window_ms: int
    params: str
    fingerprint: str
    data_dir: str
    totals_file: str
    snapshot_interval_s: int


CONFIG = msgspec.json.decode(os.environ["BENCHMARK_JOB"], type=Config)

Name = Annotated[str, Meta(min_length=1, max_length=512)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Evidence(msgspec.Struct, omit_defaults=True, gc=False):
    label_score: float
    n: Annotated[int, Meta(ge=0)] | None = None
    degree: Annotated[float, Meta(ge=0)] | None = None
    lambda_hat: Annotated[float, Meta(ge=-1, le=1)] | None = None
    p_hat: Share | None = None
    p_threshold: Share | None = None
    support: Share | None = None


class EvidenceEvent(msgspec.Struct, gc=False):
    case_id: Name
    proposed_action: Name
    evidence: Evidence


class OutcomeEvent(msgspec.Struct, gc=False):
    case_id: Name | None = None
    action_was_correct: bool | None = None
    timestamp: datetime | None = None
    # Only a heartbeat has it.
    complete_through: datetime | None = None


class Decision(msgspec.Struct, gc=False):
    case_id: str
    verdict: str
    reasons: list[str]
    proposed_action: str
    params: str
    decided_at_ms: int
    evidence: Evidence


class Case(msgspec.Struct, array_like=True, gc=False):
    """What the join knows of a case. A decision or an outcome alone is half of one."""

    acted: bool | None = None
    correct: bool | None = None
    outcome_ms: int = 0
    # The action, time and evidence that re-learning needs, packed once and never opened here.
    record: bytes = b""


encode = msgspec.json.Encoder().encode
pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(Case).decode
unpack_ids = msgspec.msgpack.Decoder(list[str]).decode
_decode_evidence = msgspec.json.Decoder(EvidenceEvent).decode
_decode_outcome = msgspec.json.Decoder(OutcomeEvent).decode


def _highest_usual_score(scores, alpha):
    """The conformal check solved for the score, so that a case costs one comparison."""
    for higher, score in enumerate([math.inf, *sorted(scores, reverse=True)]):
        if (1 + higher) / (1 + len(scores)) > alpha:
            return score
    return -math.inf


_params = msgspec.json.decode(Path(CONFIG.params).read_bytes())["parameters"]
_LEAST_STRENGTH = 1 + _params["reconstruction_margin"]
_PREFACTOR = _params["operational_fk_prefactor"]
_LINE = _params["decision_line"]
_MINIMUM_SUPPORT = _params["minimum_support"]
_REQUIRE_SUPPORT = _params["require_support"]
_UNIT_SCORES = _params["scores_in_unit_interval"]
_HIGHEST_SCORE = {
    action: _highest_usual_score(scores, _params["conformal_alpha"])
    for action, scores in _params["calibration_scores"].items()
}


def _reasons(action, evidence):
    if _UNIT_SCORES and not 0 <= evidence.label_score <= 1:
        return ["invalid_evidence"]
    highest_score = _HIGHEST_SCORE.get(action)
    if highest_score is None:
        return ["unknown_action"]
    reasons = []
    agreement = evidence.lambda_hat or 0.0
    if (evidence.degree or 0.0) * (agreement * agreement) <= _LEAST_STRENGTH:
        reasons.append("weak_evidence")
    line = evidence.p_threshold if _LINE is None else _LINE
    if line is None or evidence.p_hat is None:
        clear = not _PREFACTOR
    elif _PREFACTOR:
        n = evidence.n or 0
        clear = n > 1 and abs(evidence.p_hat - line) > _PREFACTOR / math.log(n)
    else:
        clear = evidence.p_hat != line
    if not clear:
        reasons.append("knife_edge")
    if evidence.label_score > highest_score:
        reasons.append("unusual_case")
    if _REQUIRE_SUPPORT if evidence.support is None else evidence.support < _MINIMUM_SUPPORT:
        reasons.append("low_support")
    return reasons


def decide(value):
    event = _decode_evidence(value)
    reasons = _reasons(event.proposed_action, event.evidence)
    return Decision(
        event.case_id,
        "hold" if reasons else "act",
        reasons,
        event.proposed_action,
        CONFIG.fingerprint,
        time.time_ns() // 1_000_000,
        event.evidence,
    )


def decided_half(decision):
    """The case id, and the decision as half of a case."""
    evidence = msgspec.structs.astuple(decision.evidence)
    record = pack((decision.proposed_action, decision.decided_at_ms, evidence))
    return decision.case_id, Case(not decision.reasons, record=record)


def outcome_half(value, arrival_ms):
    """The case id, and the outcome as half of a case; or "", and a heartbeat's time."""
    event = _decode_outcome(value)
    if event.complete_through:
        return "", int(event.complete_through.timestamp() * 1000)
    if event.case_id is None or event.action_was_correct is None:
        raise ValueError("invalid outcome")
    stated_ms = int(event.timestamp.timestamp() * 1000) if event.timestamp else arrival_ms
    return event.case_id, Case(None, event.action_was_correct, min(stated_ms, arrival_ms))


# Shared memory, which the harness reads at no cost to the peer.
with Path(CONFIG.totals_file).open("r+b") as _file:
    TOTALS = memoryview(mmap.mmap(_file.fileno(), 0)).cast("q")
CASES, ACTS, ERRORS, OUTCOMES, SETTLED, UNSAVED = range(6)
_NOTHING = Case()


def join(case, half):
    """The case once `half` is added to it. Halves may repeat, and come in either order."""
    case = case or _NOTHING
    acted, correct, outcome_ms, record = case.acted, case.correct, case.outcome_ms, case.record
    if half.acted is None:
        if correct is None or (half.outcome_ms, not half.correct) > (outcome_ms, not correct):
            if correct is None and acted is not None:
                TOTALS[OUTCOMES] += 1
            correct, outcome_ms = half.correct, half.outcome_ms
    elif acted is None or half.acted > acted:
        if acted is None:
            TOTALS[CASES] += 1
            TOTALS[OUTCOMES] += correct is not None
        acted, record = half.acted, half.record
        TOTALS[ACTS] += acted
    if acted and correct is not None:
        TOTALS[ERRORS] += (not correct) - (case.acted is True and case.correct is False)
    return Case(acted, correct, outcome_ms, record)
