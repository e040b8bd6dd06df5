"""What producers really send, on real Kafka."""

import json
import time

from grounded_decision.events import MAX_RECORD_BYTES
from tests.support.deployment import eventually
from tests.support.events import evidence, outcome


def verdicts(decisions):
    return {decision["case_id"]: ",".join(decision["reasons"]) or "act" for decision in decisions}


def test_bad_records_become_dead_letters_and_stop_nothing(deployment, with_params):
    names = deployment.names
    deployment.create_topic(names.evidence, 1, max_message_bytes=9_000_000)
    worker = deployment.worker(*with_params).wait_until_ready()
    unreadable = [b"not json", b"[]", None, b"\x00\x00\x00\x00\x07{}", b"[" * 100_000]
    invalid = [
        evidence("nan", float("nan")),
        evidence("null", None),
        evidence("absent") | {"evidence": {}},
        evidence("out-of-range") | {"evidence": {"label_score": 0.1, "p_hat": -1}},
        evidence("large", padding="x" * MAX_RECORD_BYTES),
        evidence("as-large-as-allowed", padding="x" * 8_900_000),
    ]
    sent = [evidence("first"), *unreadable, evidence("between", 0.9), *invalid, evidence("last")]
    deployment.send(names.evidence, sent, message_max_bytes=9_000_000)
    bad_outcomes = [outcome("first", value) for value in ("pending", 2, None)]
    deployment.send(names.outcomes, [*bad_outcomes, outcome("last", False)], partition=0)

    deployment.wait_for_status(cases=9, acts=2, errors=1, outcomes=1)
    assert verdicts(deployment.decisions()) == {
        "first": "act",
        "between": "unusual_case",
        "last": "act",
        **{event["case_id"]: "invalid_evidence" for event in invalid},
    }
    letters = {}
    for letter in deployment.read(names.dead_letters):
        headers = {name: value.decode() for name, value in letter.headers()}
        assert headers["partition"] == "0"
        letters[headers["topic"], int(headers["offset"])] = letter.value(), headers["cause"]
    bad_offsets = [*range(1, 6), *range(7, 13)]
    assert set(letters) == {(names.evidence, n) for n in bad_offsets} | {
        (names.outcomes, n) for n in range(3)
    }
    for offset in bad_offsets:
        record, kept = sent[offset], letters[names.evidence, offset][0]
        record = json.dumps(record).encode() if isinstance(record, dict) else record
        assert kept == record or (len(kept) > 900_000 and record.startswith(kept))
    assert "Schema Registry" in letters[names.evidence, 4][1]
    assert all("action_was_correct" in letters[names.outcomes, n][1] for n in range(3))
    worker.wait_for_metric("dead_letters_total", 11, topic=names.evidence)
    worker.wait_for_metric("dead_letters_total", 3, topic=names.outcomes)
    assert deployment.status()["lag"][names.evidence] == 0


def test_every_compression_on_the_producer_or_on_the_topic(deployment, with_params):
    topic, codecs = deployment.names.evidence, ("gzip", "snappy", "lz4", "zstd")
    deployment.worker(*with_params, "--role", "decide").wait_until_ready()
    for codec in codecs:
        events = [evidence(f"producer-{codec}-{n}") for n in range(50)]
        deployment.send(topic, events, compression_type=codec)
    for codec in codecs:
        deployment.configure_topic(topic, "compression.type", codec)
        deployment.send(topic, [evidence(f"topic-{codec}-{n}") for n in range(50)])
    found = verdicts(deployment.wait_for_decisions(400))
    assert (len(found), set(found.values())) == (400, {"act"})


def test_aborted_evidence_is_never_decided_and_lag_drains(deployment, with_params):
    topic = deployment.names.evidence
    worker = deployment.worker(*with_params, "--role", "decide").wait_until_ready()
    producer = deployment.producer(transactional_id=f"{topic}-upstream")
    producer.init_transactions()
    for case_id, commit in (("A", True), ("B", False), ("C", True), ("D", False)):
        producer.begin_transaction()
        producer.produce(topic, json.dumps(evidence(case_id)).encode(), partition=0)
        producer.flush()
        producer.commit_transaction() if commit else producer.abort_transaction()
    deployment.wait_for_decisions(2)
    eventually(lambda: deployment.status()["lag"][topic] == 0)
    worker.wait_for_metric("consumer_lag", 0, topic=topic)
    assert verdicts(deployment.decisions()) == {"A": "act", "C": "act"}


def test_keys_partitions_and_stale_evidence(deployment, with_params):
    names = deployment.names
    deployment.create_topic(names.evidence, 5)
    deployment.create_topic(names.decisions, 3, max_message_bytes=2000)
    options = "--role", "decide", "--max-evidence-age", "1m"
    deployment.worker(*with_params, *options).wait_until_ready()
    producer, an_hour_ago = deployment.producer(), int((time.time() - 3600) * 1000)
    for number in range(200):
        event = json.dumps(evidence(f"{number}", timestamp="2001-01-01T00:00:00Z")).encode()
        age = {"timestamp": an_hour_ago} if number == 7 else {}
        producer.produce(names.evidence, event, b"account", number % 5, **age)
    producer.flush()
    found = verdicts(deployment.wait_for_decisions(200))
    assert {case for case, verdict in found.items() if verdict != "act"} == {"7"}
    assert found["7"] == "stale_evidence"
    for record in deployment.read(names.decisions):
        assert record.key().decode() == json.loads(record.value())["case_id"]
        assert record.partition() == int(record.key()) % 5 % 3


def test_an_open_upstream_transaction_is_lag_but_no_stall(deployment, with_params, tripwires):
    topic = deployment.names.evidence
    env = tripwires.env | {"STALLED_AFTER_S": "4"}
    worker = deployment.worker(*with_params, "--role", "decide", env=env).wait_until_ready()
    producer = deployment.producer(transactional_id=f"{topic}-upstream")
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, json.dumps(evidence("slow")).encode())
    producer.flush()
    worker.wait_for_metric("consumer_lag", 1, topic=topic)
    time.sleep(7)
    assert worker.get("/healthz")[0] == 200

    assert worker.metric("role_restarts_total") == 0

    # A commit that never ends is given up, and the next process makes it.
    tripwires.arm("every-commit-hangs", 0)
    producer.commit_transaction()
    worker.wait_for_metric("role_restarts_total", 1)
    tripwires.disarm("every-commit-hangs")
    assert verdicts(deployment.wait_for_decisions(1)) == {"slow": "act"}
