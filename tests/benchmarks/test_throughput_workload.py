"""The benchmark's verifier must refuse each kind of wrong output, or its figures mean nothing."""

import json

import numpy as np
import pytest

from benchmarks.throughput.workload import Workload, WrongOutput, simulate_history
from grounded_decision.events import decode_evidence, encode_decisions
from grounded_decision.gate import Gate
from grounded_decision.policy.policy import Policy

NUMBERS = np.arange(200)


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Workload(simulate_history(), tmp_path_factory.mktemp("bench") / "params")


@pytest.fixture
def decisions(workload):
    cases = decode_evidence([value for _, value in workload.evidence(NUMBERS)]).cases
    reasons = Gate(Policy.load(workload.params_paths[0])).reasons(cases)
    values = encode_decisions(cases, reasons, workload.fingerprints[0], 0).tolist()
    records = list(zip(map(str.encode, cases.case_ids), values, strict=True))
    workload.verify_decisions(records, NUMBERS)
    return records


def test_a_lost_decision_is_refused(workload, decisions):
    with pytest.raises(WrongOutput, match="no decision"):
        workload.verify_decisions(decisions[1:], NUMBERS)


def test_a_repeated_decision_is_refused(workload, decisions):
    with pytest.raises(WrongOutput, match="repeated"):
        workload.verify_decisions([*decisions, decisions[0]], NUMBERS)


@pytest.mark.parametrize(
    "change",
    [
        {"case_id": "another"},
        {"verdict": "maybe"},
        {"reasons": ["operator_hold"]},
        {"proposed_action": "another"},
        {"params": "params@000000000000"},
        {"evidence": {"label_score": 0.5}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_field_is_refused(workload, decisions, change):
    key, value = decisions[0]
    decisions[0] = key, json.dumps(json.loads(value) | change)
    with pytest.raises(WrongOutput, match="expected"):
        workload.verify_decisions(decisions, NUMBERS)
