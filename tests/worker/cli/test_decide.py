import json
from pathlib import Path

import pytest

from grounded_decision.events import decode_evidence, encode_decisions
from grounded_decision.gate import Gate
from grounded_decision.policy.policy import Policy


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
    events = encode_decisions(cases, Gate(policy).reasons(cases), policy.fingerprint, 0)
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
