import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

from grounded_decision import EvidenceSnapshot
from grounded_decision.errors import UserError
from grounded_decision.events import (
    Record,
    check_evidence_mapping,
    check_pass_through,
    decode_evidence,
    encode_decisions,
    encode_evidence,
    evidence_hint,
    pass_through,
)
from grounded_decision.gate import Gate
from grounded_decision.learn import RiskTarget, history_from_columns, learn_policy
from grounded_decision.policy.policy import Policy
from grounded_decision.reasons import reasons_in
from tests.support.events import as_values, evidence, params_document

PLAIN = Policy.from_dict(params_document())
FLAT = {"case_id": "a", "proposed_action": "allow", "label_score": 0.1}


def segmented(field, **cutoffs):
    learned = {n: Policy.from_dict(params_document(c)).segments[""] for n, c in cutoffs.items()}
    return Policy(learned, field)


def changed(policy, **fields):
    return replace(policy, segments={n: replace(p, **fields) for n, p in policy.segments.items()})


def verdicts(policy, *events, **options):
    cases = decode_evidence(as_values(*events), policy, **options).cases
    return [",".join(reasons_in(mask)) or "act" for mask in Gate(policy).reasons(cases).tolist()]


def mapping_in(hint):
    words = shlex.split(hint[hint.index("--evidence-fields") :])
    return dict(pair.split("=") for pair in words[1].split(","))


def test_events_as_real_producers_write_them_act():
    events = [
        evidence(4711.0),
        evidence(2**63),
        evidence("4712.000", "0.01"),
        FLAT | {"case_id": "007", "n": 3},
        evidence("1.10", age=float("nan")),
        evidence("b", n="no graph field", support=9),
    ]
    read = decode_evidence(as_values(*events), PLAIN)
    assert read.cases.case_ids.tolist() == ["4711", str(2**63), "4712", "007", "1.10", "b"]
    assert [json.loads(each).get("n") for each in read.evidence.tolist()] == [
        None,
        None,
        None,
        3,
        None,
        None,
    ]
    assert verdicts(PLAIN, *events) == ["act"] * 6


def test_a_field_that_only_shares_a_graph_fields_name_can_be_left_out():
    values = as_values(FLAT | {"degree": "MSc"})
    assert "add degree= to --evidence-fields" in decode_evidence(values).faults[0]
    assert not decode_evidence(values, mapping={"degree": ""}).faults


def test_an_id_that_a_float_has_rounded_is_refused():
    read = decode_evidence(as_values(evidence(4.1e17)))
    assert (len(read.cases), "digits" in read.faults[0]) == (0, True)


@pytest.mark.parametrize(
    ("certified", "same", "other"),
    [
        ("true", [True, "True", "TRUE", "t"], [1, False, "yes"]),
        ("True", [True, "True", "true"], [False]),
        ("1", [1, 1.0, "1.0", "1.000000000"], [True, "01", "1.5"]),
        ("1.0", [1, 1.0, "1.0", "1"], [10, "1.01"]),
        ("1.50", [1.5, "1.50"], ["1.5"]),
        ("1.1", [1.1, "1.1"], ["1.10"]),
        ("007", ["007"], [7, "7"]),
    ],
)
def test_a_segment_is_found_however_it_is_spelt(certified, same, other):
    policy = segmented("kind", **{certified: 0.5})
    expected = ["act"] * len(same) + ["unknown_segment"] * len(other)
    assert verdicts(policy, *(evidence("a", kind=value) for value in same + other)) == expected
    one = [policy.decide(EvidenceSnapshot(label_score=0.1), "allow", v) for v in same + other]
    assert [",".join(decision.reasons) or "act" for decision in one] == expected


def test_older_params_that_certified_two_spellings_apart_keep_them_apart():
    policy = segmented("kind", **{"1": 0.5, "1.0": 0.05, "F": 0.5})
    events = [evidence("a", kind=value) for value in (1, "1", 1.0, "1.0", False)]
    assert verdicts(policy, *events) == ["act"] * 2 + ["unusual_case"] * 2 + ["unknown_segment"]


@pytest.mark.parametrize("field", ["evidence", 'say "x"', "a\\b", "case_id", "customer.country"])
def test_any_name_can_be_a_segment(field):
    policy = segmented(field, a=0.5)
    assert verdicts(policy, FLAT | {field: "a"}) == ["act"]
    cases = decode_evidence(as_values(FLAT | {field: "a"}), policy).cases
    assert verdicts(policy, encode_evidence(cases)[0].value) == ["act"]


def test_a_field_that_the_whole_history_had_is_required():
    table = {"label_score": np.linspace(0, 1, 900), "proposed_action": "allow"}
    table |= {"action_was_correct": [True] * 900, "card_id": range(900), "c.land": ["no"] * 900}

    def learn(table):
        history = history_from_columns(table, fields=["card_id", "c.land"])
        return learn_policy(history, RiskTarget(0.2), segment_by="c.land", cluster_by="card_id")

    policy = Policy.from_json(learn(table).to_json())
    events = [
        evidence("a", cardId=1, c={"land": "no"}),
        evidence("b", c={"land": "no"}),
        evidence("c", card_id=1, c=None),
        evidence("d", card={"id": 1}, c={"land": "no"}),
    ]
    assert verdicts(policy, *events) == ["act"] + ["invalid_evidence"] * 3
    faults = decode_evidence(as_values(*events), policy).faults
    assert faults[1] == "`card_id` is missing or null, though every case of the history had it"
    assert mapping_in(faults[3]) == {"card_id": "card.id"}
    with_gaps = learn(table | {"card_id": [None, *range(899)]})
    assert verdicts(with_gaps, events[1]) == ["act"]
    relearned = policy.with_segment("no", replace(with_gaps.segments["no"], required_fields=()))
    assert relearned.required_fields == ("card_id", "c.land")


def test_a_score_off_the_historys_scale_is_a_fault_only_under_such_params():
    values = as_values(evidence("a", 87))
    assert "from 0 to 1" in decode_evidence(values, PLAIN).faults[0]
    assert not decode_evidence(values, Policy.from_dict(params_document(90))).faults
    assert not decode_evidence(values).faults


@pytest.mark.parametrize("learned_from", [str, float])
@pytest.mark.parametrize("cutoff", [0.3, 0.64])
def test_a_float32_score_decides_alike_however_it_is_printed(cutoff, learned_from):
    scores = np.resize(np.float32([cutoff, cutoff, cutoff + 0.01]), 3000)
    table = {"label_score": [float(learned_from(score)) for score in scores]}
    table |= {"proposed_action": "allow", "action_was_correct": scores == scores[0]}
    policy = learn_policy(history_from_columns(table), RiskTarget(0.05))
    single = float(np.float32(cutoff))
    prints = [cutoff, single, float(f"{single:.9g}"), float(f"{single:.10f}")]
    prints.append(float(np.nextafter(np.float32(cutoff), 1)))
    events = [evidence("a", score) for score in prints]
    assert verdicts(policy, *events) == ["act"] * 4 + ["unusual_case"]
    one = [policy.decide(EvidenceSnapshot(label_score=s), "allow").verdict for s in prints]
    assert one == ["act"] * 4 + ["hold"]


def test_a_classifiers_probability_gives_the_action_and_the_score():
    chances = [0.2, 0.5, 0.99, float(np.float32(0.99)), 1.2, None]
    values = as_values(*({"case_id": 1, "probability": chance} for chance in chances))
    two = decode_evidence(values, changed(PLAIN, classifier_actions=("allow", "decline")))
    assert two.cases.actions.tolist()[:4] == ["allow", "decline", "decline", "decline"]
    echoed = [json.loads(each).get("label_score") for each in two.evidence.tolist()]
    assert echoed == [0.2, 0.5, 0.01, 0.01, None, None]
    assert two.faults == {
        4: "`probability` must be from 0 to 1",
        5: "`probability` is missing or null",
    }
    one = decode_evidence(values[:3], actions=["allow"])
    assert one.cases.actions.tolist() == ["allow"] * 3
    assert one.cases.column("label_score").tolist() == chances[:3]


@pytest.mark.parametrize("key", ["@key", "@key.id"])
def test_a_mapping_reads_what_it_writes_in_values_keys_and_headers(key):
    policy = segmented("land", no=0.5)
    mapping = {"case_id": key, "land": "@header.x.land", "probability": "model.p", "n": ""}
    sent = [{"case_id": n, "probability": p, "land": "no"} for n, p in enumerate([0.1, 0.9])]
    actions = ["allow", "decline"]
    cases = decode_evidence(as_values(*sent), policy, actions=actions).cases
    records = encode_evidence(cases, mapping, actions)
    assert json.loads(records[1].value)["model"] == {"p": 0.9}
    assert records[1].headers == [("x.land", b"no")]
    values = [record.value for record in records]
    read = decode_evidence(values, policy, mapping=mapping, actions=actions, records=records)
    assert read.cases.case_ids.tolist() == ["0", "1"]
    assert read.cases.fields["land"].tolist() == ["no", "no"]
    assert read.cases.column("label_score").tolist() == [0.1, 0.1]


def test_a_key_is_an_id_only_if_it_is_text_or_a_uuid():
    keys = [b'"a"', "æ".encode(), bytes(16), (7).to_bytes(8), None]
    records = [Record(key, *as_values(FLAT)) for key in keys]
    records.append(Record(b"tombstone", None))
    values = [record.value for record in records]
    read = decode_evidence(values, mapping={"case_id": "@key"}, records=records)
    assert read.cases.case_ids.tolist() == ["a", "æ", "00000000-0000-0000-0000-000000000000"]
    assert sorted(read.faults) == [3, 4, 5]


def shapes(n):
    body = evidence(f"c{n}", returning=True) | {"evidence": {"label_score": 0.1, "support": 0.5}}
    camel = {"caseId": f"c{n}", "proposedAction": "allow", "labelScore": 0.1, "support": 0.5}
    flat = FLAT | {"case_id": f"c{n}", "returning": True, "support": 0.5}
    return [
        {"schema": {"type": "struct", "name": "x"}, "payload": body},
        {"specversion": "1.0", "id": f"e{n}", "data": camel | {"returning": True}},
        json.loads(json.dumps(body).upper().replace("TRUE", "true").replace("ALLOW", "allow")),
        {"before": flat | {"label_score": 1}, "after": flat, "source": {"id": n}, "op": "u"},
        {name: value for name, value in body.items() if name != "case_id"},
        {
            "payment": {"id": f"c{n}", "card_id": n},
            "model": {"action": "allow", "score": 0.1},
            "customer": {"id": n, "returning": True},
            "support": 0.5,
        },
    ]


def test_a_dead_letter_and_doctor_give_the_mapping_that_reads_it():
    policy = changed(segmented("returning", true=0.5), required_fields=("returning",))
    records = [Record(f"c{n}".encode(), v) for n in range(3) for v in as_values(*shapes(n))]
    faults = decode_evidence([record.value for record in records], policy, records=records).faults
    for shape in range(len(shapes(0))):
        own, mapping = records[shape :: len(shapes(0))], mapping_in(faults[shape])
        values = [record.value for record in own]
        assert mapping_in(evidence_hint(values, policy, records=own)) == mapping
        read = decode_evidence(values, policy, mapping=mapping, records=own)
        assert [each.lower() for each in read.cases.case_ids] == ["c0", "c1", "c2"]
        assert read.cases.column("support").tolist() == [0.5] * 3
        assert Gate(policy).reasons(read.cases).tolist() == [0] * 3


@pytest.mark.parametrize(
    "event",
    [
        {"card_id": 1, "proposed_action": "allow", "label_score": 0.1},
        {"order_id": 1, "payment_id": 2, "proposed_action": "allow", "label_score": 0.1},
        {"case_id": 1, "proposed_action": "allow", "confidence_score": 0.9},
        {"case_id": 1, "proposed_action": "allow", "risk": 0.2, "score": 0.9},
    ],
)
def test_there_is_no_hint_where_it_could_be_wrong(event):
    assert evidence_hint(as_values(event), PLAIN) is None
    assert "--" not in decode_evidence(as_values(event), PLAIN).faults[0]


def test_a_classifier_is_recognised_before_there_are_params():
    values = as_values({"flight": {"id": 1}, "model": {"p_late": 0.1}})
    expected = "--actions ACTION --evidence-fields case_id=flight.id,probability=model.p_late"
    assert evidence_hint(values) == expected


def test_values_pass_through_as_they_came():
    good = b'{"case_id":1,"pay":{"amount":10.50,"card":"x"},"tags":["007",1e2],"a\\"b":1'
    values = [good + b"}", b"junk", good + b',"age":NaN}', b'{"case_id":2,"tags":"\xff"}']
    records = [Record(b"k", value, [("trace", b"t")]) for value in values]
    read = decode_evidence(values)
    plain = encode_decisions(read.cases, np.zeros(3, np.uint16), None, 0)
    for more in ([], ['a"b']):
        paths = ["pay.amount", "tags", "absent", "@header.trace", *more]
        first, second, third = pass_through(plain, paths, values, read.positions, records).tolist()
        copied = {"pay": {"amount": 10.5}, "tags": ["007", 100], "@header": {"trace": "t"}}
        expected = json.loads(plain.tolist()[0]) | copied | dict.fromkeys(more, 1)
        assert json.loads(first) == json.loads(second) == expected
        assert b'"amount":10.50}' in first and b'"amount":10.50}' in second
        assert "tags" not in json.loads(third)


def test_options_that_cannot_work_are_refused():
    check_evidence_mapping({"country": "a.b"}, None)
    with pytest.raises(UserError, match="not a field"):
        check_evidence_mapping({"label_scor": "x"}, None)
    with pytest.raises(UserError, match="needed"):
        check_evidence_mapping({"case_id": ""}, None)
    with pytest.raises(UserError, match="verdict"):
        check_pass_through(["verdict"])
