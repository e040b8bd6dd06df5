"""Evidence that is echoed as it came must mean what it would if it were written anew."""

import json
import random

import numpy as np
import pytest

from grounded_decision.events import decode_evidence, encode_decisions
from grounded_decision.events import evidence as reading

USUAL = '{"label_score": 0.10, "n": 3}'
ECHOED = [USUAL, '{"support":1,"label_score":-1E-3}', '{ "label_score":\t0, "\\u006e": 4.5 }']
WRITTEN_ANEW = [
    '{"label_score": 0.1, "card": "private"}',
    '{"label_score": 0.9, "label_score": 0.1}',
    '{"label_score": 0.1,\n"n": 3}',
    '{"label_score": 0.1,\r"n": 3}',
    '{"label_score": 0.1%s}' % (" " * 600),
    '{"label_score": 0.1, "n": null}',
    '{"label_score": "0.1"}',
    '{"label_score": 0.1, "n": -1}',
    '{"label_score": 0.1, "p_hat": 1.5}',
    '{"label_score": true}',
    '{"label_score": NaN}',
    '{"label_score": 1e999}',
    '{"n": 3}',
    "{}",
    "[]",
    '"text"',
    "null",
]


def event(evidence, case_id="a"):
    start = f'{{"case_id": {json.dumps(case_id)}, "proposed_action": "allow"'
    return f'{start}, "evidence": {evidence}}}'.encode()


def meaning(read):
    echoed = [json.loads(text) for text in read.evidence.tolist()]
    cases, faults = read.cases, read.faults
    return (
        cases.case_ids.tolist(),
        cases.evidence.tobytes(),
        read.positions.tolist(),
        faults,
        echoed,
    )


@pytest.mark.parametrize("evidence", ECHOED + WRITTEN_ANEW)
def test_only_valid_numbers_named_once_on_one_line_are_echoed_as_they_came(evidence, monkeypatch):
    values = [event(USUAL), event(evidence)]
    read = decode_evidence(values)
    assert (read.evidence.tolist()[0] == USUAL.encode()) == (evidence in ECHOED)
    monkeypatch.setattr(reading, "read_plain", lambda _: None)
    assert meaning(read) == meaning(decode_evidence(values))


@pytest.mark.parametrize("seed", range(10))
def test_blocks_of_any_size_read_alike(seed, monkeypatch):
    chance = random.Random(seed)
    values = [event(chance.choice(ECHOED), f"{number}") for number in range(400)]
    for place in chance.sample(range(400), seed):
        odd = event(chance.choice(WRITTEN_ANEW)), event(USUAL, None), b"junk", None
        values[place] = chance.choice(odd)
    whole = decode_evidence(values)
    monkeypatch.setattr(reading, "_BLOCK_RECORDS", chance.choice((7, 150)))
    assert meaning(decode_evidence(values)) == meaning(whole)


@pytest.mark.parametrize("text", ["plain", 'a"b', "a\\b", "a\nb\x01", "é✓", '0,"evidence":null'])
def test_ids_and_actions_stay_text_in_a_decision(text):
    sent = {"case_id": text, "proposed_action": text, "evidence": {"label_score": 0.5}}
    read = decode_evidence([json.dumps(sent).encode(), event(USUAL)])
    written = encode_decisions(read.cases, np.zeros(2, np.uint16), text, 7, evidence=read.evidence)
    first, second = map(json.loads, written.tolist())
    assert first == sent | {"verdict": "act", "reasons": [], "params": text, "decided_at_ms": 7}
    assert (second["case_id"], second["proposed_action"]) == ("a", "allow")
    assert written.lengths.tolist() == list(map(len, written.tolist()))


def test_each_of_many_cases_keeps_its_own_action_and_marks():
    chance, count = np.random.default_rng(0), 3000
    sent = [
        {"case_id": f"{n}", "proposed_action": f"action {n % 1100}", "label_score": 0.5}
        for n in range(count)
    ]
    cases = decode_evidence([json.dumps(each).encode() for each in sent]).cases
    reasons = chance.integers(4, size=count).astype(np.uint16)
    audit, probes = chance.random((2, count)) < 0.5
    cutoffs = chance.choice([np.nan, 0.0, 0.25], count)
    written = encode_decisions(cases, reasons, None, 0, audit=audit, cutoffs=cutoffs, probes=probes)
    for row, decision in enumerate(map(json.loads, written.tolist())):
        assert decision["proposed_action"] == sent[row]["proposed_action"]
        assert len(decision["reasons"]) == int(reasons[row]).bit_count()
        assert (decision.get("audit"), decision.get("probe")) == (
            audit[row] or None,
            probes[row] or None,
        )
        assert decision.get("cutoff") == (None if np.isnan(cutoffs[row]) else cutoffs[row])


@pytest.mark.parametrize("seed", range(40))
def test_under_any_mapping_a_case_reads_alike_alone_and_beside_junk(seed):
    chance = random.Random(seed)
    moves = {
        "label_score": ("evidence.label_score", "label_score"),
        "p_hat": ("evidence.p_hat", "p_hat", "evidence.n", ""),
        "case_id": ("evidence.n", "n", "case_id"),
    }
    mapping = {field: chance.choice(moves[field]) for field in moves if chance.random() < 0.5}
    nested = {"label_score": 0.1} | chance.choice(({}, {"n": 1}, {"p_hat": 0.2}))
    sent = {"case_id": "a", "proposed_action": "allow", "label_score": 0.3, "n": 50, "p_hat": 0.5}
    value = json.dumps(sent | {"evidence": nested}).encode()
    alone, beside = (decode_evidence(each, mapping=mapping) for each in ([value], [value, b"junk"]))
    del beside.faults[1]
    assert meaning(alone) == meaning(beside)
