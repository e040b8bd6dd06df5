import json
from pathlib import Path

import pytest

from grounded_decision.events import decode_evidence, encode_decisions
from grounded_decision.gate import Gate
from grounded_decision.policy.policy import Policy
from tests.support.events import model_params


@pytest.fixture(autouse=True)
def params(cli):
    cli("simulate --cases 4000 -o h.jsonl")
    assert cli("learn h.jsonl --max-risk 0.05 --segment-by country --cluster-by ring").status == 0


def decide(cli, name):
    status, out, _ = cli(f"decide {name} --params params.json")
    assert status == 0
    return [json.loads(line) for line in out.splitlines()]


def as_the_worker_decides(lines):
    policy = Policy.load("params.json")
    cases = decode_evidence([line.encode() for line in lines], policy).cases
    events = encode_decisions(cases, Gate(policy).reasons(cases), policy.fingerprint, 0).tolist()
    return list(map(json.loads, events))


@pytest.mark.parametrize("name", ["h.jsonl", "h.csv", "h.parquet"])
def test_decisions_are_the_workers(cli, monkeypatch, name):
    monkeypatch.setattr("worker.cli.decide._BATCH_CASES", 1500)
    cli("simulate --cases 4000 -o", name)
    decisions = [decision | {"decided_at_ms": 0} for decision in decide(cli, name)]
    assert decisions == as_the_worker_decides(Path("h.jsonl").read_text().splitlines())
    assert {decision["verdict"] for decision in decisions} == {"act", "hold"}


def test_invalid_evidence_is_held_as_the_worker_holds_it(cli, caplog):
    event = {"case_id": "a", "proposed_action": "allow", "country": "US"}
    scores = [float("nan"), None, -1, "low", True]
    bad = [{}, None, *({"label_score": score} for score in scores)]
    bad += [{"label_score": 0.01, "support": support} for support in (float("nan"), 2, "all")]
    lines = [json.dumps(event | {"evidence": evidence}) for evidence in bad]
    lines.append(json.dumps(event | {"proposed_action": None, "evidence": {"label_score": 0}}))
    Path("bad.jsonl").write_text("\n".join(lines))
    for decisions in decide(cli, "bad.jsonl"), as_the_worker_decides(lines):
        assert [d["reasons"] for d in decisions] == [["invalid_evidence"]] * len(lines)
    assert "The first is line 1: label_score is missing" in caplog.text


def test_outcomes_times_and_clusters_are_not_needed(cli):
    header = "case_id,proposed_action,label_score,country,action_was_correct,timestamp"
    Path("new.csv").write_text(f"{header}\na,allow,0.01,Mars,pending,1/2/26\n")
    assert decide(cli, "new.csv")[0]["reasons"] == ["unknown_segment"]


def test_a_row_with_no_id_stops_the_run_before_any_decision(cli):
    with Path("h.jsonl").open("a") as file:
        file.write('{"proposed_action": "allow"}\n')
    status, out, err = cli("decide h.jsonl --params params.json")
    assert (status, out) == (1, "")
    assert "line 4001: case_id is missing" in err


def test_each_row_is_decided_under_its_own_models_params(cli, monkeypatch):
    v1, v2 = model_params("v1", 0.5, cap=100), model_params("v2", 0.2, cap=100)
    v1.save("v1.json")
    v2.save("v:2.json")
    rows = ["a,v1,5", "b,v2,5", "c,v3,5", "d,,5", "e,v1,100.01", "f,v1,"]
    lines = ["case_id,model,total,proposed_action,label_score", *(f"{r},allow,0.3" for r in rows)]
    Path("new.csv").write_text("\n".join(lines))

    def decided(options):
        status, out, err = cli(f"decide {options} new.csv --columns amount=total")
        assert status == 0, err
        return [(each["params"], *each["reasons"]) for each in map(json.loads, out.splitlines())]

    assert decided("--params v1.json --params v:2.json") == [
        (v1.fingerprint,),
        (v2.fingerprint, "unusual_case"),
        (None, "unknown_model"),
        (None, "unknown_model"),
        (v1.fingerprint, "over_weight_cap"),
        (v1.fingerprint, "invalid_evidence"),
    ]
    assert decided("--params v1.json --model v1")[2:4] == [
        (None, "unknown_model"),
        (v1.fingerprint,),
    ]
    v2.save("v2.json")
    for variable, first in (("v:2.json", None), ("v1.json:v2.json", v1.fingerprint)):
        monkeypatch.setenv("GROUNDED_DECISION_PARAMS", variable)
        assert [version for version, *_ in decided("")[:2]] == [first, v2.fingerprint]

    Path("new.csv").write_text("case_id,amount,proposed_action,label_score\na,5,allow,0.3")
    assert "or give --model NAME" in cli("decide new.csv").err
    assert json.loads(cli("decide new.csv --model v1").out)["verdict"] == "act"
