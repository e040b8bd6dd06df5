import asyncio
import json
import math
import random
import re
import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from grounded_decision.events import MAX_RECORD_BYTES, decode_evidence, decode_outcomes
from grounded_decision.gate import invalid_evidence
from tests.support.broker import free_port
from tests.support.deployment import eventually
from tests.support.events import evidence, outcome
from tests.support.registry import (
    ANY_OBJECT,
    EVIDENCE,
    StandInRegistry,
    avro,
    evidence_schema,
    framed,
    record_schema,
)
from tests.support.secured import Authority
from worker.kafka.client.security import Tls
from worker.kafka.serde.registry import Registry, RegistryOptions, RegistryUnavailable

MOMENT = datetime(2027, 1, 2, 10, 0, 0, 123000, UTC)
MOMENT_MS = 1798884000123


@pytest.fixture
def stand_in():
    """For what the real registry cannot be made to do: fail, stall, or count requests."""
    with StandInRegistry() as running:
        yield running


@pytest.fixture
def reader():
    """Makes a function that calls one Registry's `to_json`."""
    with asyncio.Runner() as runner:
        made = []

        def make(url, wait_s=30, **options):
            made.append(registry := Registry(RegistryOptions(url=url, **options), wait_s))
            return lambda *values: runner.run(registry.to_json(list(values)))

        yield make
        for registry in made:
            runner.run(registry.close())


@pytest.fixture
def read(reader, apicurio):
    return reader(apicurio.url)


def test_avro_json_schema_and_plain_json_give_the_same_case(apicurio, read):
    event = evidence("pay-é", 0.25) | {"evidence": {"label_score": 0.25, "n": 3, "p_hat": None}}
    plain = json.dumps(event).encode()
    in_json_schema = framed(apicurio.register(ANY_OBJECT, "JSON"), plain)
    values, faults = read(apicurio.writer(evidence_schema())(event), in_json_schema, plain)
    assert faults == {}
    assert list(map(json.loads, values)) == [event] * 3


@pytest.mark.parametrize(
    ("logical", "stored"),
    [
        ("timestamp-millis", MOMENT_MS),
        ("timestamp-micros", MOMENT_MS * 10**3),
        ("timestamp-nanos", MOMENT_MS * 10**6),
        ("local-timestamp-millis", MOMENT_MS),
        ("local-timestamp-micros", MOMENT_MS * 10**3),
    ],
)
def test_timestamps(apicurio, read, logical, stored):
    def schema(kind):
        return record_schema(
            case_id="string", action_was_correct="boolean", timestamp=["null", kind]
        )

    number = apicurio.register(schema({"type": "long", "logicalType": logical}))
    values, _ = read(framed(number, avro(schema("long"), outcome("a", False, stored))))
    outcomes = decode_outcomes(values, np.array([MOMENT_MS + 10**9]))
    assert (outcomes.timestamp_ms.tolist(), outcomes.correct.tolist()) == ([MOMENT_MS], [False])


def test_heartbeats_and_outcomes_in_one_union(apicurio, read):
    millis = {"type": "long", "logicalType": "timestamp-millis"}
    write = apicurio.writer(
        [
            record_schema("Outcome", case_id="string", action_was_correct="boolean"),
            record_schema("Heartbeat", heartbeat="boolean", complete_through=millis),
        ]
    )
    values, _ = read(write(outcome("a")), write({"heartbeat": True, "complete_through": MOMENT}))
    outcomes = decode_outcomes(values, np.full(2, MOMENT_MS + 1))
    assert (outcomes.case_ids, outcomes.heartbeats) == ([b"a"], {"": MOMENT_MS})


@pytest.mark.parametrize("field", ["label_score", "n", "p_hat"])
@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_a_number_that_is_none_is_held_and_never_taken_for_absent(apicurio, read, field, number):
    event = evidence("a") | {"evidence": {"label_score": 0.1} | {field: number}}
    values, faults = read(apicurio.writer(evidence_schema())(event))
    batch = decode_evidence(values)
    cases = batch.cases
    assert field in (batch.faults | faults)[0]
    assert (cases.case_ids.tolist(), invalid_evidence(cases).tolist()) == (["a"], [True])


def test_fields_that_are_ignored_cannot_spoil_a_record(apicurio, read):
    others = {
        "amount": ("double", math.nan),
        "expires": ({"type": "long", "logicalType": "timestamp-millis"}, 2**63 - 1),
        "blob": ("bytes", b"\xff" * (MAX_RECORD_BYTES - 1000)),
        "tags": ({"type": "map", "values": "double"}, {"x": math.inf}),
    }
    write = apicurio.writer(evidence_schema(**{name: kind for name, (kind, _) in others.items()}))
    values, faults = read(write(evidence("a", **{name: v for name, (_, v) in others.items()})))
    assert faults == decode_evidence(values).faults == {}


def test_a_worker_reads_unions_of_references_and_flawed_fields_through_a_real_registry(
    deployment, with_params, apicurio
):
    def references(*schemas):
        return [(schema["name"], apicurio.register(schema)) for schema in schemas]

    kinds = [record_schema("Outcome", case_id="string", action_was_correct="boolean")]
    kinds.append(record_schema("Heartbeat", heartbeat="boolean", complete_through="string"))
    union = apicurio.register(["Outcome", "Heartbeat"], references=references(*kinds))
    flaws = {
        "bad-text": ({"type": "string"}, "bytes", b"caf\xe9"),
        "bad-map": ({"type": {"type": "map", "values": "double"}}, None, {"x": math.nan}),
        "bad-decimal": ({"type": {"type": "bytes", "logicalType": "decimal"}}, "bytes", b"\1"),
        "long-array": ({"type": {"type": "array", "items": "float"}}, None, [0.1] * 30_000),
    }
    records = []
    for case_id, (field, written_as, value) in flaws.items():
        schema = evidence_schema()
        schema["fields"].append({"name": "other", **field})
        written = evidence_schema(other=written_as or field["type"])
        payload = avro(written, evidence(case_id, other=value))
        records.append(framed(apicurio.register(schema), payload))
    in_json = json.dumps(evidence("json-schema")).encode()
    records.append(framed(apicurio.register(ANY_OBJECT, "JSON"), in_json))
    bad_id = framed(
        apicurio.register(evidence_schema()),
        avro(evidence_schema(case_id="bytes"), evidence(b"caf\xe9")),
    )

    names, ids = deployment.names, [*flaws, "json-schema"]
    deployment.worker(
        *with_params, "--schema-registry", apicurio.url, "--steer", "off"
    ).wait_until_ready()
    deployment.send(names.evidence, [bad_id, *records], partition=0)
    deployment.send(names.outcomes, [framed(union, avro(kinds, outcome(i, False))) for i in ids])
    deployment.wait_for_status(timeout=30, acts=5, errors=5)
    assert [decision["case_id"] for decision in deployment.decisions()] == ids
    assert [letter.value() for letter in deployment.read(names.dead_letters)] == [bad_id]


def test_uuids_enums_and_decimals(apicurio, read):
    case_id = str(uuid.UUID(int=2**127 - 1)).upper()
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 4}
    write = apicurio.writer(
        evidence_schema(
            case_id={"type": "string", "logicalType": "uuid"},
            proposed_action={"type": "enum", "name": "Action", "symbols": ["block", "allow"]},
            evidence=record_schema("Scores", label_score=decimal),
        )
    )
    (value,), _ = read(write(evidence(case_id, Decimal("0.1250"))))
    assert json.loads(value) == evidence(case_id, 0.125)


def test_the_schemas_in_the_docs(apicurio, read):
    page = (Path(__file__).parents[4] / "docs" / "schema-registry.md").read_text()
    schemas = map(json.loads, re.findall(r"```json avro\n(.*?)```", page, re.DOTALL))
    write_evidence, write_outcome = map(apicurio.writer, schemas)
    (case, label), _ = read(
        write_evidence(evidence("a")), write_outcome(outcome("a", True, MOMENT))
    )
    assert decode_evidence([case]).cases.column("label_score").tolist() == [0.1]
    assert decode_outcomes([label], np.array([2**60])).timestamp_ms.tolist() == [MOMENT_MS]


def test_evidence_as_a_map(apicurio, read):
    write = apicurio.writer(evidence_schema(evidence={"type": "map", "values": "double"}))
    (value,), _ = read(write(evidence("a")))
    assert json.loads(value) == evidence("a")


def test_references_that_meet_again(apicurio, read):
    scores = ("shop.Evidence", apicurio.register(EVIDENCE))
    earlier = record_schema("Earlier", scores="shop.Evidence")
    references = [("Earlier", apicurio.register(earlier, references=[scores])), scores]
    schema = evidence_schema(evidence="shop.Evidence", earlier=["null", "Earlier"])
    payload = avro(evidence_schema(earlier=["null", earlier]), evidence("a", earlier=None))
    values, faults = read(framed(apicurio.register(schema, references=references), payload))
    assert faults == {}
    assert decode_evidence(values).cases.column("label_score").tolist() == [0.1]


def test_each_bad_record_has_its_cause_and_keeps_its_bytes(apicurio, read):
    good = apicurio.writer(evidence_schema())(evidence("a"))
    chain = apicurio.register(record_schema("Link", next=["null", "Link"]))
    nulls = apicurio.register(record_schema(items={"type": "array", "items": "null"}))
    bad = {
        good[:-3]: "do not fit",
        good + b"\0": "longer than its Avro schema",
        good + bytes(MAX_RECORD_BYTES): "the limit is 262144",
        framed(chain, b"\2" * 200_000 + b"\0"): "nested more than 200",
        framed(nulls, avro("long", 2**40) + b"\0"): "do not fit",
        framed(apicurio.register('syntax = "proto3"; message M {}', "PROTOBUF"), b""): "PROTOBUF",
        framed(apicurio.register_unchecked({"type": "nonsense"}), b"\0"): "gives no schema",
        framed(999_999, b"\0"): "no schema with id 999999",
        framed(2**32 - 1, b"\0"): "no schema with id 4294967295",
    }
    values, faults = read(*bad, good)
    assert values[:-1] == list(bad)
    assert json.loads(values[-1])["case_id"] == "a"
    assert sorted(faults) == list(range(len(bad)))
    assert all(cause in faults[position] for position, cause in enumerate(bad.values()))


def test_damaged_bytes_never_raise(apicurio, read):
    rng, good = random.Random(1), apicurio.writer(evidence_schema())(evidence("pay-1"))
    damaged = [bytearray(good) for _ in range(3000)]
    for record in damaged:
        record[rng.randrange(5, len(good))] = rng.randrange(256)
    values, faults = read(*map(bytes, damaged))
    assert 0 < len(faults) < len(damaged)
    assert faults.keys() <= decode_evidence(values).faults.keys()


def test_records_without_the_framing_pass_without_a_request(stand_in, reader):
    read = reader(stand_in.url)
    values = [None, b"", b"{}", b"\0\0\0\1"]
    assert read(*values) == (values, {})
    assert stand_in.requests == []


def test_schemas_that_only_a_lax_registry_holds(stand_in, reader):
    schema = evidence_schema(note="string")
    payload = avro(schema, evidence("a", note=""))
    schema["fields"][-1]["default"] = None
    wrong_default, nonsense = stand_in.register(schema), stand_in.register({"type": "nonsense"})
    values, faults = reader(stand_in.url)(framed(wrong_default, payload), framed(nonsense, payload))
    assert json.loads(values[0])["case_id"] == "a"
    assert list(faults) == [1]
    assert "not valid Avro" in faults[1]


def test_an_unknown_id_is_asked_for_again_in_the_next_batch(stand_in, reader):
    read = reader(stand_in.url)
    record = framed(1, avro(evidence_schema(), evidence("a")))
    assert read(record, record)[1].keys() == {0, 1}
    stand_in.register(evidence_schema())
    assert read(record)[1] == read(record)[1] == {}
    assert len(stand_in.requests) == 2


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ("drop", "does not answer\\."),
        (503, "HTTP 503"),
        (429, "HTTP 429"),
        (404, "HTTP 404"),
        (403, "refuses this user"),
        (200, "does not answer as a registry does"),
    ],
)
def test_an_outage_blames_no_record(stand_in, reader, trouble, said):
    read = reader(stand_in.url)
    known, new = (stand_in.writer(evidence_schema())(evidence("a")) for _ in range(2))
    read(known)
    stand_in.trouble = trouble
    assert read(known)[1] == {}
    with pytest.raises(RegistryUnavailable, match=said):
        read(known, new)
    stand_in.trouble = None
    assert read(known, new)[1] == {}


def test_a_slow_answer_is_not_waited_for_and_not_lost(stand_in, reader):
    read = reader(stand_in.url, wait_s=1)
    record = stand_in.writer(evidence_schema())(evidence("a"))
    stand_in.answering.clear()
    with pytest.raises(RegistryUnavailable):
        read(record)
    stand_in.answering.set()
    assert read(record)[1] == {}
    assert len(stand_in.requests) == 1


def test_the_second_address_serves_when_the_first_is_down(stand_in, reader):
    read = reader(f"http://127.0.0.1:{free_port()},{stand_in.url}")
    assert read(stand_in.writer(evidence_schema())(evidence("a")))[1] == {}


def test_https_and_a_password(reader, tmp_path):
    authority = Authority(tmp_path, "authority")
    with StandInRegistry(authority.issue("registry")) as secured:
        secured.credentials = "key:s3cret:é"
        record = secured.writer(evidence_schema())(evidence("a"))
        with pytest.raises(RegistryUnavailable, match=r"not trusted.*--schema-registry-ca"):
            reader(secured.url)(record)
        trusting = {"tls": Tls(ca=authority.certificate), "username": "key"}
        with pytest.raises(RegistryUnavailable, match="refuses this user") as refusal:
            reader(secured.url, password="s3cret", **trusting)(record)
        assert "s3cret" not in str(refusal.value)
        assert reader(secured.url, password="s3cret:é", **trusting)(record)[1] == {}


def test_a_worker_pauses_through_an_outage_and_loses_nothing(deployment, with_params, stand_in):
    names = deployment.names
    worker = deployment.worker(*with_params, "--schema-registry", stand_in.url).wait_until_ready()
    first, second, third = (stand_in.writer(evidence_schema()) for _ in range(3))
    label = stand_in.writer(record_schema(case_id="string", action_was_correct="boolean"))
    not_a_number, cut = first(evidence("nan", math.nan)), first(evidence("cut"))[:-4]
    deployment.send(names.evidence, [first(evidence("a")), not_a_number, cut], partition=0)
    deployment.wait_for_decisions(2)

    stand_in.trouble = 503
    deployment.send(names.evidence, [second(evidence("b", 0.9))], partition=0)
    deployment.send(names.outcomes, [label(outcome("a", False))])
    eventually(lambda: worker.get("/readyz")[1].count("Schema Registry") == 2)
    assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
    stand_in.trouble = None
    deployment.wait_for_status(cases=3, outcomes=1, errors=1)
    assert [(d["case_id"], d["reasons"]) for d in deployment.decisions()] == [
        ("a", []),
        ("nan", ["invalid_evidence"]),
        ("b", ["unusual_case"]),
    ]
    assert worker.metric("role_restarts_total") == 0

    stand_in.answering.clear()
    deployment.send(names.evidence, [third(evidence("c"))])
    eventually(lambda: stand_in.requests[-1].startswith("/schemas/ids/3"))
    began = time.monotonic()
    assert worker.stop() == 0
    assert time.monotonic() - began < 12, "the role was cut off instead of finishing"
    assert [letter.value() for letter in deployment.read(names.dead_letters)] == [not_a_number, cut]
