"""The events that a team already has, through the worker, with no code of the team's."""

import json
import re
import shlex

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from grounded_decision.policy.policy import Policy
from tests.support.cli import cli  # noqa: F401
from tests.support.deployment import eventually
from tests.support.episodes import SHARED_HISTORIES
from tests.support.registry import record_schema

FLIGHTS = SHARED_HISTORIES / "flights.parquet"
pytestmark = pytest.mark.usefixtures("unsteered")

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
    "disputes": [
        {"outcome_id": "x", "timestamp": "2023-11-14T10:00:00Z"},
        {"outcome_id": "y", "timestamp": "2023-11-14T11:00:00Z"},
        {"outcome_id": "x", "timestamp": "2023-11-14T12:00:00Z", "action_was_correct": True},
    ],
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


@pytest.mark.skipif(not FLIGHTS.exists(), reason="the real histories are not in ../shared/data")
def test_real_flights_as_nested_events_are_decided_as_decide_does(deployment, cli):  # noqa: F811
    names, flights = deployment.names, pl.read_parquet(FLIGHTS)
    columns = "--columns case_id=flight_id,probability=p_late,label=was_late"
    learn = f"learn {FLIGHTS} {columns} --actions promise,warn --segment-by origin --max-risk 8%"
    assert cli(learn, "-o", "params.json").status == 0
    offline = pl.read_ndjson(
        cli(f"decide {FLIGHTS} {columns} --params params.json").out.encode(),
        infer_schema_length=None,
    )

    worker = deployment.worker(
        *("--params", "params.json", "--pass-through", "flight.miles"),
        *("--evidence-fields", "case_id=flight.id,probability=model.p,origin=flight.from"),
        *("--outcome-fields", "case_id=id,label=late"),
    )
    flight = pl.struct("miles", "carrier", id="flight_id", **{"from": "origin"})
    evidence = flights.select(flight=flight, model=pl.struct(p="p_late"))
    outcomes = flights.select(id="flight_id", late="was_late")
    worker.wait_until_ready()

    def send(topic, table):
        lines = table.write_ndjson().encode().splitlines()
        deployment.send(topic, lines, queue_buffering_max_messages=0)

    send(names.evidence, evidence)
    # An alarm would hold cases that `decide` acts on.
    worker.wait_for_metric("decisions_total", len(flights))
    send(names.outcomes, outcomes)

    acted = offline["verdict"] == "act"
    wrong = flights["was_late"] == (offline["proposed_action"] == "promise")
    assert 0.3 < acted.mean() < 1
    deployment.wait_for_status(
        cases=len(flights), outcomes=len(flights), acts=acted.sum(), errors=(acted & wrong).sum()
    )
    lines = b"\n".join(each.value() for each in deployment.stream(names.decisions))
    online = pl.read_ndjson(lines, infer_schema_length=None).sort(pl.col("case_id").cast(int))
    compared = "case_id", "verdict", "reasons", "proposed_action", "params", "evidence"
    assert_frame_equal(online.select(compared), offline.select(compared))
    assert online["flight"].struct["miles"].equals(flights["miles"])


def test_a_cold_classifier_is_fed_its_own_shape_and_its_params_remember(
    deployment, command, tmp_path
):
    rows = [f"{n},{n % 100 / 100},{n % 100 >= 50}\n" for n in range(3000)]
    (tmp_path / "past.csv").write_text("".join(["payment,p,fraud\n", *rows]))
    deployment.worker(
        *("--max-risk", "5%", "--actions", "allow,decline"),
        *("--evidence-fields", "case_id=@key,probability=@header.p"),
        *("--outcome-fields", "case_id=payment.id,label=fraud"),
        window="3s",
    ).wait_until_ready()
    assert command("feed past.csv --columns case_id=payment,probability=p,label=fraud").status == 0
    sent = {record.key(): record for record in deployment.read(deployment.names.evidence)}
    assert sent[b"7"].headers() == [("p", b"0.07")]

    def promotions():
        return [record for record in deployment.control_records() if record["type"] == "promotion"]

    with deployment.heartbeats():
        promotion, *_ = eventually(promotions)
    promoted = Policy.from_json(json.dumps(promotion["params"]))
    assert promoted.classifier_actions == ("allow", "decline")
    # No proposal is wrong only if each label was read against the action proposed.
    assert promotion["act_rate"] > 0.9
    assert not deployment.read(deployment.names.dead_letters)

    for options, cause in {
        "--actions decline,allow": "the params were learned with allow,decline",
        "--outcome-fields lable=fraud": "'lable', which is not a field",
        "--pass-through verdict": "cannot copy to verdict",
    }.items():
        refused = deployment.worker(*options.split(), window="3s")
        assert (refused.process.wait(60), cause in refused.log) == (1, True)
