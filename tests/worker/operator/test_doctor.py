import base64
import gzip
import json
import re

import pytest
from confluent_kafka import TopicPartition

from grounded_decision.loop.records.settings import EventShape
from tests.support.deployment import eventually
from tests.support.events import as_values, evidence, heartbeat, model_params, outcome
from tests.support.registry import evidence_schema
from worker.cli.app import run_command
from worker.kafka.admin.permissions import TopicView
from worker.kafka.admin.topics import Found
from worker.operator.doctor.samples import judge_inputs
from worker.operator.doctor.topics import check_replication
from worker.topics.inputs import Inputs

GOOD = json.dumps(evidence("private")).encode()


@pytest.fixture
def doctor(deployment, capsys):
    """The messages by level."""

    def run(*options):
        place = "--broker", deployment.broker, "--app", deployment.names.app
        code = run_command(["doctor", "--json", *place, *options])
        report = json.loads(capsys.readouterr().out)
        said = {"ok": "", "warning": "", "failure": ""}
        for finding in report["findings"]:
            said[finding["level"]] += finding["message"] + "\n"
        assert (code, report["ok"]) == ((1, False) if said["failure"] else (0, True))
        return said

    return run


def test_before_the_first_run(deployment, doctor, apicurio):
    names = deployment.names
    topics = [f"--{role}-topic={topic}" for role, topic in names.user_topics.items()]
    said = doctor(*topics)
    assert not said["failure"]
    assert f"{names.evidence} does not exist" in said["warning"]

    deployment.create_topic(names.evidence, 2, retention_ms=3_600_000)
    deployment.create_topic(names.decisions, 1, cleanup_policy="compact")
    deployment.send(names.evidence, [apicurio.writer(evidence_schema())(evidence("a"))] * 3)
    said = doctor(*topics)
    assert "3 of the newest 3 records" in said["failure"]
    assert re.search(r"Registry framing \(schema id \d+\); set --schema-registry", said["failure"])
    assert "keeps records for 1h" in said["warning"]
    assert f"{names.decisions} is compacted" in said["warning"]
    assert "needs --start-from" in said["ok"]
    assert not doctor(*topics, "--schema-registry", apicurio.url)["failure"]
    (line,) = doctor(*topics, "--schema-registry", f"{apicurio.url}/x")["failure"].splitlines()
    assert "HTTP 404" in line

    made = {topic for topic in deployment.admin.list_topics().topics if names.app in topic}
    assert made == {names.evidence, names.decisions}
    groups = deployment.admin.list_consumer_groups().result().valid
    assert not [group for group in groups if names.app in group.group_id]


def test_after_a_run(deployment, doctor, with_params):
    names = deployment.names
    worker = deployment.worker(*with_params, window="30d").wait_until_ready()
    deployment.send(names.evidence, [evidence("a"), evidence("b"), b"bad"], partition=0)
    deployment.send(names.outcomes, [outcome("a"), heartbeat()])
    deployment.wait_for_decisions(2)
    assert worker.stop() == 0
    said = doctor()
    assert not said["failure"]
    assert f"The newest 2 records of {names.decisions} are good" in said["ok"]
    assert f"1 of the newest 3 records of {names.evidence} are bad" in said["warning"]
    assert "dead-letters list" in said["warning"]

    deployment.send(names.evidence, [evidence("c")] * 4, partition=0)
    for deleting in deployment.admin.delete_records(
        [TopicPartition(names.evidence, 0, 7)]
    ).values():
        deleting.result()
    deployment.configure_topic(names.ledger, "retention.ms", 7 * 86_400_000)
    deployment.admin.delete_topics([names.counts])[names.counts].result()
    eventually(lambda: names.counts not in deployment.admin.list_topics().topics)
    deployment.send(names.decisions, [outcome("a")] * 2)
    failures = doctor()["failure"]
    assert f"{names.evidence} has lost 4 records" in failures
    assert f"{names.ledger} has retention.ms=604800000" in failures
    assert f"{names.counts} is gone" in failures
    assert "not a decision" in failures
    assert len(failures.splitlines()) == 4


@pytest.mark.parametrize(
    "own_broker", [{"transaction.state.log.replication.factor": 3}], indirect=True
)
def test_one_broker_with_kafkas_default_cannot_run_transactions(own_broker, capsys):
    line = ["doctor", "--broker", own_broker.address]
    assert run_command(line) == 1
    assert (
        "FAIL  replication   transaction.state.log.replication.factor=3" in capsys.readouterr().out
    )
    assert run_command([*line, "--guarantee", "at-least-once"]) == 0


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (b'{"schema": {}, "payload": ' + GOOD + b"}", "--evidence-fields case_id=payload.case_id"),
        (json.dumps(GOOD.decode()).encode(), "JSON inside a JSON string"),
        (b"[" + GOOD + b"]", "a JSON array"),
        (str(evidence("private")).encode(), "a Python dict"),
        (b"<case id='private'/>", "XML"),
        (b"\n\x07private\x12\x05allow", "binary"),
        (base64.b64encode(GOOD), "base64"),
        (b"private,allow,0.1", "CSV"),
        (gzip.compress(GOOD, mtime=0), "gzip"),
        (GOOD.decode().encode("utf-16"), "UTF-16"),
        (GOOD.replace(b"case_id", b"id"), "give `run`: --evidence-fields case_id=id"),
        (GOOD.replace(b"label_score", b"score"), "`evidence.label_score` is missing"),
    ],
)
def test_a_wrong_format_is_named_and_not_quoted(value, name):
    inputs = Inputs("evidence", EventShape(), [value], (), {}, {})
    findings = list(judge_inputs("evidence", inputs, None))
    said = " ".join(finding.message for finding in findings)
    assert {finding.level for finding in findings} == {"failure"}
    assert name in said
    assert "private" not in said


@pytest.mark.parametrize(
    ("replicas", "in_sync", "least", "leaderless", "expected"),
    [
        (3, 3, 2, 0, []),
        (3, 2, 2, 0, [("warning", "only 2 of 3")]),
        (3, 1, 2, 0, [("failure", "takes writes only with 2")]),
        (3, 3, 1, 0, [("warning", "min.insync.replicas=1")]),
        (1, 1, 1, 0, [("warning", "Raise that to 3")]),
        (3, 0, 2, 1, [("failure", "no leader")]),
    ],
)
def test_replication_on_five_brokers(replicas, in_sync, least, leaderless, expected):
    found = {"t": Found(6, replicas, {"min.insync.replicas": str(least)})}
    views = {"t": TopicView(True, frozenset(), leaderless, in_sync)}
    for finding, (level, said) in zip(check_replication(found, views, 5), expected, strict=True):
        assert finding.level == level
        assert said in finding.message


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"model": "v1", "amount": 5}, "are good"),
        ({"model": "v1"}, "`amount` is missing or null"),
        ({"model": "v1", "payment": {"total": "5.10"}}, "fields amount=payment.total"),
        ({"amount": 5}, "would be held: they have no `model`."),
        ({"amount": 5, "model": {"p_fraud": 0.1}}, "would be held: they have no `model`."),
        ({"amount": 5, "model": {"name": "v1"}}, "fields model=model.name"),
        ({"amount": 5, "model_version": "v1"}, "fields model=model_version"),
        ({"of": {"amount": 5, "model": "v1"}}, "fields model=of.model,amount=of.amount"),
        ({"model": "v3", "amount": 5}, "has no params. Those in force are for"),
        ({"model": "v1", "amount": 500}, "over the cap of 100. Is it in the history's unit?"),
    ],
)
def test_the_weight_and_the_model_are_checked(fields, said):
    values = as_values(*(evidence(f"c{n}", **fields) for n in range(9)))
    inputs = Inputs("evidence", EventShape(), values, (), {}, {})
    findings = list(judge_inputs("topic", inputs, model_params("v1", cap=100)))
    assert said in findings[-1].message
    assert {each.level for each in findings} == {"ok" if said == "are good" else "failure"}
