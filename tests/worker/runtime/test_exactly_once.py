"""One visible decision for each evidence record, whatever dies and when. On real Kafka."""

import signal
import threading
import time
from collections import Counter

import confluent_kafka
import pytest

from tests.support.deployment import Deployment, eventually
from tests.support.events import evidence, outcome, write_params


def send_cases(deployment, numbers):
    deployment.send(deployment.names.evidence, [evidence(f"{n}", 0.3) for n in numbers])


def assert_decided_once(deployment, count):
    seen = Counter(decision["case_id"] for decision in deployment.wait_for_decisions(count))
    assert seen == Counter(map(str, range(count)))


def test_a_kill_between_send_and_commit_with_other_params_after(
    deployment, with_params, tripwires, tmp_path
):
    names = deployment.names
    deployment.worker(*with_params, "--role", "join,monitor", window="1d")
    decider = deployment.worker(*with_params, "--role", "decide", window="1d", env=tripwires.env)
    decider.wait_until_ready()
    send_cases(deployment, range(10))
    deployment.wait_for_decisions(10)
    tripwires.arm("before-commit_transaction", signal.SIGSTOP)
    send_cases(deployment, range(10, 100))
    tripwires.wait_until_tripped("before-commit_transaction")
    decider.kill()
    assert len(deployment.read(names.decisions, "read_uncommitted")) > 10

    stricter = write_params(tmp_path / "stricter.json", highest_score=0.2)
    deployment.command("params", "publish", tmp_path / "stricter.json")
    decider.start()
    assert_decided_once(deployment, 100)
    assert Counter(d["params"] == stricter for d in deployment.decisions()) == {False: 10, True: 90}
    deployment.wait_for_status(cases=100, acts=10)


@pytest.mark.parametrize("moment", ["before-begin_transaction", "before-commit_transaction"])
def test_a_frozen_worker_is_fenced_and_writes_nothing(deployment, with_params, tripwires, moment):
    deployment.create_topic(deployment.names.evidence, 1)
    options = *with_params, "--role", "decide"
    frozen = deployment.worker(*options, window="1d", env=tripwires.env).wait_until_ready()
    send_cases(deployment, range(10))
    deployment.wait_for_decisions(10)
    tripwires.arm(moment, signal.SIGSTOP)
    send_cases(deployment, range(10, 100))
    tripwires.wait_until_tripped(moment)

    deployment.worker(*options, window="1d")
    assert_decided_once(deployment, 100)
    frozen.signal_all(signal.SIGCONT)
    frozen.wait_for_metric("role_restarts_total", 1)
    frozen.wait_until_ready()
    send_cases(deployment, range(100, 110))
    assert_decided_once(deployment, 110)
    assert "Traceback" not in frozen.log


def test_a_refused_send_commits_nothing_and_stops_clearly(deployment, with_params):
    names = deployment.names
    deployment.create_topic(names.decisions, 1, max_message_bytes=600)
    worker = deployment.worker(*with_params).wait_until_ready()
    deployment.send(
        names.evidence, [evidence("small"), evidence("x" * 400)], partition=0, linger_ms=500
    )
    assert worker.process.wait(60) == 1
    assert f"{names.decisions} as too large" in worker.log
    assert deployment.decisions() == []
    assert deployment.status()["lag"][names.evidence] == 2

    deployment.configure_topic(names.decisions, "max.message.bytes", 10_000)
    worker.start()
    deployment.wait_for_status(cases=2)
    assert len(deployment.decisions()) == 2


def test_nothing_decided_ahead_is_committed_after_a_commit_that_failed(deployment, with_params):
    names, count = deployment.names, 20_000
    deployment.create_topic(names.evidence, 1)
    deployment.create_topic(names.decisions, 1, max_message_bytes=5000)
    events = [evidence(f"{n}", note="x" * 6000 * (n == 5000)) for n in range(count)]
    deployment.send(names.evidence, events)
    options = "--role", "decide", "--start-from", "earliest", "--pass-through", "note"
    worker = deployment.worker(*with_params, *options)
    assert worker.process.wait(60) == 1
    decided = [int(decision["case_id"]) for decision in deployment.decisions()]
    assert 0 < len(decided) <= 5000
    assert decided == list(range(len(decided)))

    deployment.configure_topic(names.decisions, "max.message.bytes", 10**6)
    worker.start()
    assert_decided_once(deployment, count)


def test_one_then_three_then_one_worker_under_load(deployment, with_params):
    names, sent, stop = deployment.names, 0, threading.Event()
    options = *with_params, "--partitions", "2", "--ledger-partitions", "2"
    first = deployment.worker(*options).wait_until_ready()

    def load():
        nonlocal sent
        while sent < 100_000 and not stop.wait(0.1):
            send_cases(deployment, range(sent, sent + 50))
            deployment.send(names.outcomes, [outcome(f"{n}") for n in range(sent, sent + 50)])
            sent += 50

    def deciders():
        found = [w for w in deployment.status()["workers"] if w["role"] == "decide" and w["ready"]]
        return sorted(len(worker["partitions"]) for worker in found)

    thread = threading.Thread(target=load)
    thread.start()
    try:
        second, third = deployment.worker(*options), deployment.worker(*options)
        # With more workers than partitions, one stands by.
        eventually(lambda: deciders() == [0, 1, 1], 90, every=1)
        assert first.stop() == 0
        second.kill()
        before = third.metric("decisions_total")
        eventually(lambda: third.metric("decisions_total") > before + 200)
    finally:
        stop.set()
        thread.join()
    deployment.wait_for_status(cases=sent, acts=sent, outcomes=sent)
    assert_decided_once(deployment, sent)


def test_a_broker_that_is_away_for_a_minute(own_broker, with_params, tmp_path):
    with Deployment(own_broker.address, tmp_path) as deployment:
        worker = deployment.worker(*with_params).wait_until_ready()
        send_cases(deployment, range(20_000))
        own_broker.kill()
        back_at = time.monotonic() + 60
        eventually(lambda: worker.get("/readyz")[0] == 503)
        eventually(lambda: worker.metric("risk_target") is None)
        time.sleep(back_at - time.monotonic())
        assert worker.get("/healthz")[0] == 200
        own_broker.start()
        send_cases(deployment, range(20_000, 21_000))
        deployment.wait_for_status(cases=21_000, acts=21_000)
        assert_decided_once(deployment, 21_000)
        assert "Traceback" not in worker.log


def test_records_lost_to_retention_stop_the_worker_until_skipped(deployment, with_params):
    topic = deployment.names.evidence
    deployment.create_topic(topic, 1)
    worker = deployment.worker(*with_params, "--role", "decide").wait_until_ready()
    send_cases(deployment, range(5))
    deployment.wait_for_decisions(5)
    worker.stop()
    send_cases(deployment, range(5, 20))
    (deleting,) = deployment.admin.delete_records(
        [confluent_kafka.TopicPartition(topic, 0, 12)]
    ).values()
    deleting.result()

    assert worker.start().process.wait(60) == 1
    assert "lost offsets 5 to 11 (7 records)" in worker.log
    worker.arguments.append("--skip-lost-records")
    worker.start()
    decided = {int(decision["case_id"]) for decision in deployment.wait_for_decisions(13)}
    assert decided == {*range(5), *range(12, 20)}

    # The option does not cover a log that ends too early, where it would repeat decisions.
    worker.stop()
    beyond = [confluent_kafka.TopicPartition(topic, 0, 1000)]
    group = confluent_kafka.ConsumerGroupTopicPartitions(deployment.names.group("decide"), beyond)
    deployment.admin.alter_consumer_group_offsets([group])[group.group_id].result()
    assert worker.start().process.wait(60) == 1
    assert "ends at offset 20, but 1000 had been reached" in worker.log
