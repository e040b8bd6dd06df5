"""Markers, compaction, junk and extreme compression stop no reader. On real Kafka."""

import json
import sys
from pathlib import Path

import pytest

from grounded_decision.loop.records.counts import COUNTS_RECORDS, PartitionProgress, Progress
from tests.support.deployment import eventually
from tests.support.events import evidence, outcome
from tests.support.raw_log import emptied_markers

JUNK = [b"junk", b"", b"\x02", b"\x07abc", b"\x01\x93\x01\x02\x03", b"\x02\xc1gd\x90", b"{}"]
NO_SUCH_PARTITION = COUNTS_RECORDS.encode(PartitionProgress(99, Progress()))


def transaction(deployment, topic, value, *, commit):
    producer = deployment.producer(transactional_id=f"{topic}-{commit}")
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, value, b"key", 0)
    producer.flush()
    if commit:
        producer.commit_transaction()
    else:
        # Aborted by fencing, after which the broker keeps its marker's batch for a day.
        deployment.producer(transactional_id=f"{topic}-{commit}").init_transactions()


def test_the_monitor_loads_counts_whose_abort_marker_was_compacted(deployment, with_params):
    names = deployment.names
    worker = deployment.worker(*with_params).wait_until_ready()
    deployment.send(names.evidence, [evidence("before")])
    deployment.wait_for_status(cases=1)
    worker.stop()
    transaction(deployment, names.counts, b"of a join that was fenced", commit=False)
    eager = {"segment.ms": 100, "delete.retention.ms": 1, "min.cleanable.dirty.ratio": 0.001}
    for setting, value in eager.items():
        deployment.configure_topic(names.counts, setting, value)

    def is_compacted():
        # The cleaner leaves the newest segment alone.
        deployment.send(names.counts, [None], key=lambda _: b"filler")
        return emptied_markers(deployment.broker, names.counts)

    eventually(is_compacted, timeout=90)
    worker.start().wait_until_ready()
    deployment.send(names.evidence, [evidence("after")])
    deployment.wait_for_status(cases=2)
    assert worker.metric("role_restarts_total") == 0


def test_a_transactional_writer_of_the_control_log(deployment, with_params):
    names, hold = deployment.names, {"format": 1, "type": "hold", "at_ms": 0, "by": "a mirror"}
    worker = deployment.worker(*with_params, "--role", "decide").wait_until_ready()
    for count, commit in enumerate((False, True), 1):
        transaction(deployment, names.control, json.dumps(hold).encode(), commit=commit)
        worker.stop()
        worker.start().wait_until_ready()
        deployment.send(names.evidence, [evidence("a")], partition=0)
        decisions = deployment.wait_for_decisions(count)
    assert [decision["reasons"] for decision in decisions] == [[], ["operator_hold"]]


def test_junk_on_any_internal_topic_is_skipped(deployment, with_params, tmp_path):
    names = deployment.names
    worker = deployment.worker(*with_params, window="2s").wait_until_ready()
    for topic in names.internal_topics:
        deployment.send(topic, JUNK, key=lambda _: b"snapshot", partition=0)
    deployment.send(names.counts, [NO_SUCH_PARTITION], key=lambda _: b"progress/99")
    deployment.send(names.control, [{"format": 2}, {"format": 9}])
    with deployment.heartbeats():
        deployment.send(names.evidence, [evidence("a")])
        deployment.send(names.outcomes, [outcome("a")])
        deployment.wait_for_status(acts=1, outcomes=1, pending_cases=0)
    worker.wait_for_metric("junk_records_total", len(JUNK), topic=names.ledger)
    worker.wait_for_metric("junk_records_total", len(JUNK) + 1, topic=names.counts)
    worker.stop()
    worker.start().wait_until_ready()
    deployment.command("export", "-o", tmp_path / "settled.jsonl")
    assert json.loads((tmp_path / "settled.jsonl").read_text())["case_id"] == "a"
    deployment.command("dead-letters", "list")

    # This one could be a later release's hold, so it holds until an operator says otherwise.
    deployment.send(names.control, [{"format": 9, "type": "unknown"}])
    offset = deployment.read(names.control)[-1].offset()
    eventually(lambda: f"resume --skip-record {offset}" in str(deployment.status()["notes"]))
    for count, verdict in enumerate(("hold", "act"), 2):
        deployment.send(names.evidence, [evidence(verdict)])
        found = {d["case_id"]: d["verdict"] for d in deployment.wait_for_decisions(count)}
        assert found[verdict] == verdict
        deployment.command("resume", "--skip-record", offset, check=verdict == "hold")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_is_bounded_by_decompressed_bytes(deployment, with_params):
    names, count, padding = deployment.names, 6000, " " * 250_000
    deployment.create_topic(names.evidence, 1)
    events = (
        b'{"case_id":"%d","proposed_action":"allow","evidence":{"label_score":0.1}%b}'
        % (n, padding.encode())
        for n in range(count)
    )
    # 250 MB in each of Kafka's record batches, as a producer that goes by compressed size can send.
    huge = dict.fromkeys(("batch_size", "message_max_bytes"), 250_000_000)
    deployment.send(
        names.evidence,
        events,
        compression_type="zstd",
        linger_ms=5000,
        queue_buffering_max_kbytes=2**21,
        **huge,
    )
    worker = deployment.worker(*with_params, "--role", "decide", "--start-from", "earliest")
    assert {d["verdict"] for d in deployment.wait_for_decisions(count, timeout=120)} == {"act"}
    status = Path(f"/proc/{worker.processes()[1].pid}/status")
    assert int(status.read_text().partition("VmHWM:")[2].split()[0]) < 200_000  # kB
