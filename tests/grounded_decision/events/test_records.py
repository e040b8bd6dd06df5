import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grounded_decision.cases.spelling import spell, truth
from grounded_decision.events import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    MAX_TEXT_CHARACTERS,
    decode_evidence,
    decode_outcomes,
    encode_decisions,
)
from grounded_decision.gate import Gate
from grounded_decision.policy.policy import Policy
from grounded_decision.reasons import BIT, Reason
from tests.support.events import evidence, outcome, params_document

GATE = Gate(Policy.from_dict(params_document()))
BY_COUNTRY = Policy({"DE": GATE.policy.segments[""]}, "country")
INVALID = BIT[Reason.INVALID_EVIDENCE]
ARRIVAL = 1_800_000_000_000
FULL = {
    "label_score": 0.02,
    "n": 34,
    "degree": 5.5,
    "lambda_hat": 0.9,
    "p_hat": 0.17,
    "p_threshold": 0.3,
    "support": 1.0,
}


def dumps(event):
    return json.dumps(event).encode()


def test_a_decision_echoes_the_evidence_and_ignores_unknown_fields():
    read = decode_evidence([dumps(evidence("pay-1") | {"evidence": FULL | {"x": 1}, "y": [2]})])
    masks = np.array([BIT[Reason.WEAK_EVIDENCE] | BIT[Reason.UNUSUAL_CASE]], np.uint16)
    (from_columns,) = encode_decisions(read.cases, masks, "params@1", 7).tolist()
    assert [from_columns] == encode_decisions(
        read.cases, masks, "params@1", 7, evidence=read.evidence
    ).tolist()
    assert json.loads(from_columns) == {
        "case_id": "pay-1",
        "verdict": "hold",
        "reasons": ["weak_evidence", "unusual_case"],
        "proposed_action": "allow",
        "params": "params@1",
        "decided_at_ms": 7,
        "evidence": FULL,
    }
    assert b'"n":34,' in from_columns


@pytest.mark.parametrize(
    "record",
    [None, b"", b"not json", b"[]", b"null", b"{}", b'{"case_id": ""}', b'{"case_id": true}',
     b'{"case_id": "\\ud800"}', b'{"case_id": "\xff"}', b"\xff\xfe{\x00"],
)  # fmt: skip
def test_a_record_with_no_readable_id_is_a_fault_and_no_case(record):
    read = decode_evidence([dumps(evidence("a")), record, dumps(evidence("b"))])
    assert list(read.faults) == [1]
    assert read.cases.case_ids.tolist() == ["a", "b"]
    assert read.positions.tolist() == [0, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"evidence": {"label_score": float("nan")}},
        {"evidence": {"label_score": float("inf")}},
        {"evidence": {"label_score": None}},
        {"evidence": {"label_score": "low"}},
        {"evidence": {"label_score": 0.1, "support": "NaN"}},
        {"evidence": {"label_score": 87}},
        {"evidence": {"label_score": True}},
        {"evidence": {"label_score": 10**400}},
        {"evidence": {"label_score": 0.1, "n": 10**400}},
        {"evidence": {"label_score": 0.1, "support": float("nan")}},
        {"evidence": {"label_score": 0.1, "support": 2}},
        {"evidence": {}},
        {"evidence": None},
        {"proposed_action": None},
        {"proposed_action": "x" * (MAX_TEXT_CHARACTERS + 1)},
        {"padding": "x" * MAX_RECORD_BYTES},
    ],
)
def test_bad_evidence_with_a_readable_id_is_held_as_invalid(change):
    read = decode_evidence([dumps(evidence("a") | change)], GATE.policy)
    assert list(read.faults) == [0]
    assert read.cases.case_ids.tolist() == ["a"]
    assert GATE.reasons(read.cases).tolist() == [INVALID]


def test_the_nesting_limit_is_exact_and_ignores_brackets_in_text():
    def nested(depth):
        return dumps(evidence("a"))[:-1] + b',"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    wide = dumps(evidence("a", note='\\"[' * 1000, list=[[]] * 1000))
    read = decode_evidence([nested(MAX_NESTING), wide, nested(MAX_NESTING + 1), nested(100_000)])
    assert sorted(read.faults) == [2, 3]
    assert all("nested" in cause for cause in read.faults.values())


def test_a_whole_number_is_an_id_as_in_a_history():
    read = decode_evidence([dumps(evidence(123)), dumps(evidence(124, "bad"))])
    assert (read.cases.case_ids.tolist(), list(read.faults)) == (["123", "124"], [1])


def test_schema_registry_framing_is_named():
    read = decode_evidence([b"\x00\x00\x00\x00\x2a" + dumps(evidence("a"))])
    assert "Schema Registry" in read.faults[0]
    assert "42" in read.faults[0]


def check_any_records(records):
    read = decode_evidence(records, BY_COUNTRY)
    assert set(read.positions.tolist()) | set(read.faults) == set(range(len(records)))
    masks = GATE.reasons(read.cases)
    decisions = encode_decisions(read.cases, masks, None, 0, evidence=read.evidence).tolist()
    for position, decision in zip(read.positions, map(json.loads, decisions), strict=True):
        if decision["verdict"] == "act":
            sent = json.loads(records[position].decode(errors="replace"))
            score = sent["evidence"]["label_score"]
            assert position not in read.faults
            assert type(score) is not bool
            assert float(score) <= 0.5
            assert (sent["proposed_action"], spell(sent["case_id"])) == (
                "allow",
                decision["case_id"],
            )
    outcomes = decode_outcomes(records, np.full(len(records), ARRIVAL))
    good = [record for place, record in enumerate(records) if place not in outcomes.faults]
    sent = [json.loads(record.decode(errors="replace")) for record in good]
    labels = [
        truth(each["action_was_correct"]) for each in sent if not truth(each.get("heartbeat"))
    ]
    assert all(a is b for a, b in zip(outcomes.correct.tolist(), labels, strict=True))
    return int((masks == 0).sum())


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)
NEAR_EVENTS = st.fixed_dictionaries(
    {"case_id": st.just("a") | ANY_JSON, "proposed_action": st.just("allow") | ANY_JSON},
    optional={
        "evidence": st.dictionaries(st.sampled_from(list(FULL)), st.floats(0, 1) | ANY_JSON),
        "country": ANY_JSON,
        "action_was_correct": ANY_JSON,
        "timestamp": st.datetimes().map(str) | ANY_JSON,
        "heartbeat": ANY_JSON,
    },
).map(dumps)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.none() | st.binary() | NEAR_EVENTS, max_size=4))
def test_any_bytes_give_a_valid_record_or_a_fault(records):
    check_any_records(records)


def test_damaged_copies_of_good_records_give_a_valid_record_or_a_fault():
    rng, records = random.Random(0), []
    good = dumps(evidence("a", country="DE") | outcome("a", False, "2020-01-01T00:00:00Z"))
    for _ in range(20_000):
        record = bytearray(good)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(record))
            record[at : at + rng.randint(0, 2)] = rng.choices(
                b'\x00\xff\\"{}[],:-.e019tu ', k=rng.randint(0, 2)
            )
        records.append(bytes(record))
    assert 0 < check_any_records(records) < len(records)
