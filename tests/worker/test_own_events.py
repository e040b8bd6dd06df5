"""The events that a team already has, through the worker, with no code of the team's."""

import json
import re
import shlex

import pytest

from tests.support.cli import cli  # noqa: F401
from tests.support.deployment import eventually
from tests.support.registry import record_schema

GOOD = '"proposed_action": "allow", "evidence": {"label_score": 0.02}, "member": true'
AWKWARD_EVIDENCE = {
    "815": '{"case_id": 815.0, ' + GOOD + "}",
    str(2**63 + 1): f'{{"case_id": {2**63 + 1}, {GOOD}}}',
    "quoted": '{"case_id": "quoted", ' + GOOD.replace("0.02", '"0.02"') + "}",
    "flat": '{"case_id": "flat", "proposed_action": "allow", "label_score": 0.02, "member": true}',
    "nan": '{"case_id": "nan", "height": NaN, ' + GOOD + "}",
}
# By case: its outcomes in the order sent. Each case ends as an error.
AWKWARD_OUTCOMES = {
    "seconds": [{"timestamp": 1700000000}],
    "milliseconds": [{"timestamp": 1700000000000}],
    "sql": [{"timestamp": "2023-11-14 22:13:20 UTC"}],
    "zoned": [{"timestamp": "2023-11-14T22:13:20Z[UTC]"}],
    "union": [{"heartbeat": None}],
    "unset": [{"action_was_correct": True}, {"timestamp": "0001-01-01T00:00:00Z"}],
    "date": [{"action_was_correct": True}, {"timestamp": "2023-11-14"}],
}
WRAPPED_EVIDENCE = {
    "connect": '{"schema": {"type": "struct"}, "payload": {"case_id": "connect", ' + GOOD + "}}",
    "cloud": '{"specversion": "1.0", "id": "m7", "data": {"caseId": "cloud", '
    '"proposedAction": "allow", "labelScore": 0.02, "member": true}}',
    "ksql": '{"CASE_ID": "ksql", "PROPOSED_ACTION": "allow", "EVIDENCE": {"LABEL_SCORE": 0.02}, '
    '"MEMBER": true}',
    "debezium": '{"before": null, "after": {"case_id": "debezium", "proposed_action": "allow", '
    '"label_score": 0.02, "member": true}, "source": {"db": "shop"}, "op": "c"}',
    "keyed": "{" + GOOD + "}",
}


@pytest.fixture
def learned(cli, tmp_path):  # noqa: F811
    """Options for a worker that acts on low scores, for members and others."""
    rows = [f"{n},allow,{n % 97 / 100},{n % 2 == 0},{n % 97 < 60}\n" for n in range(4000)]
    (tmp_path / "past.csv").write_text(
        "".join(["case_id,proposed_action,label_score,member,action_was_correct\n", *rows])
    )
    assert cli("learn past.csv --max-risk 10% --segment-by member -o params.json").status == 0
    return "--params", tmp_path / "params.json"


@pytest.fixture
def command(cli, deployment):  # noqa: F811
    place = "--broker", deployment.broker, "--app", deployment.names.app
    return lambda line, *more: cli(line, *more, *place)


def test_awkward_events_are_read_and_wrapped_ones_come_with_their_mapping(
    deployment, learned, command, tmp_path
):
    names = deployment.names
    worker = deployment.worker(*learned).wait_until_ready()
    plain = [f'{{"case_id": "{case_id}", {GOOD}}}' for case_id in AWKWARD_OUTCOMES]
    deployment.send(names.evidence, map(str.encode, [*AWKWARD_EVIDENCE.values(), *plain]))
    outcomes = [
        {"case_id": case_id, "action_was_correct": False} | fields
        for case_id, sent in AWKWARD_OUTCOMES.items()
        for fields in sent
    ]
    deployment.send(names.outcomes, outcomes, partition=0)
    worker.wait_for_metric("outcomes_total", len(outcomes))
    deployment.wait_for_status(acts=5 + len(plain), errors=len(AWKWARD_OUTCOMES))
    decided = {decision["case_id"] for decision in deployment.decisions()}
    assert decided == {*AWKWARD_EVIDENCE, *AWKWARD_OUTCOMES}
    assert not deployment.read(names.dead_letters)

    in_percent = '{"case_id": "percent", ' + GOOD.replace("0.02", "87") + "}"
    producer = deployment.producer()
    for case_id, value in (WRAPPED_EVIDENCE | {"percent": in_percent}).items():
        producer.produce(names.evidence, value, case_id)
    assert producer.flush(30) == 0
    worker.wait_for_metric("dead_letters_total", 6)
    letters = command("dead-letters list --json").out.splitlines()
    letters = {letter["key"]: letter for letter in map(json.loads, letters)}

    off_scale = "`evidence.label_score` must be from 0 to 1"
    assert off_scale in letters["percent"]["cause"]
    (tmp_path / "letter").write_text(json.dumps(letters["percent"]))
    refused = command("dead-letters resend letter")
    assert (refused.status, off_scale in refused.err) == (1, True)

    def examined(case_id, value, *options):
        """What `doctor` says of a topic that holds only this event."""
        topic = f"{names.app}-{case_id}"
        if not options:
            deployment.create_topic(topic, 1)
            deployment.send(topic, [value.encode()], key=lambda _: case_id)
        return command("doctor --evidence-topic", topic, *options)

    assert off_scale in examined("percent", in_percent).out
    for case_id, value in WRAPPED_EVIDENCE.items():
        (mapping,) = re.findall("; (--evidence-fields .*) reads it", letters[case_id]["cause"])
        assert f"give `run`: {mapping}\n" in examined(case_id, value).out
        assert examined(case_id, value, *shlex.split(mapping)).status == 0
    for deleting in deployment.admin.delete_topics(
        [f"{names.app}-{case_id}" for case_id in letters]
    ).values():
        deleting.result()


def test_avro_keys_and_headers_are_mapped_copied_and_kept_for_resending(
    deployment, learned, command, apicurio, tmp_path
):
    names, registry = deployment.names, ("--schema-registry", apicurio.url)
    key = apicurio.writer(record_schema("PaymentKey", id="long"))
    payment = record_schema("Payment", cents="long", note="string")
    value = apicurio.writer(
        record_schema("Scored", payment=payment, model=record_schema("Model", risk="double"))
    )
    verdict = apicurio.writer(record_schema("Review", upheld="boolean"))
    producer = deployment.producer()

    def send(number, **headers):
        event = value({"payment": {"cents": 1250, "note": "private"}, "model": {"risk": 0.02}})
        own = {"x.action": "allow", "x.member": "true", "trace": b"\0\xff", "other": "1"}
        producer.produce(names.evidence, event, key({"id": number}), headers=own | headers)
        assert producer.flush(30) == 0

    first = deployment.worker(*learned, *registry, "--role", "decide").wait_until_ready()
    send(1)
    first.wait_for_metric("dead_letters_total", 1)

    # The mapping comes from a file and from variables, and reaches the worker that lacks it.
    (tmp_path / "worker.toml").write_text("""
        pass-through = ["payment.cents", "@header.x.member"]
        [evidence-fields]
        case_id = "@key.id"
        proposed_action = "@header.x.action"
        label_score = "model.risk"
        member = "@header.x.member"
    """)
    variables = {
        "GROUNDED_DECISION_OUTCOME_FIELDS": "case_id=@key,action_was_correct=upheld",
        "GROUNDED_DECISION_COPY_HEADERS": "trace, absent",
    }
    options = "--role", "join,monitor", "--config", tmp_path / "worker.toml"
    deployment.worker(*registry, *options, env=variables).wait_until_ready()
    eventually(lambda: "--copy-headers from none to trace,absent" in first.log)
    assert deployment.control_records()[-1]["format"] == 2

    assert command("dead-letters list -o letters").status == 0
    assert command("dead-letters resend letters", *registry).status == 0
    send(2, trace=bytes(9000))
    producer.produce(names.outcomes, verdict({"upheld": False}), apicurio.writer("long")(1))
    assert producer.flush(30) == 0
    deployment.wait_for_status(acts=2, errors=1)
    decided = {record.key(): record for record in deployment.read(names.decisions)}
    assert (decided[b"1"].headers(), decided[b"2"].headers()) == ([("trace", b"\0\xff")], None)
    decision = json.loads(decided[b"1"].value())
    assert (decision["payment"], decision["@header"]) == ({"cents": 1250}, {"x.member": "true"})
    assert command("doctor", *registry).status == 0
