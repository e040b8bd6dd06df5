"""Outcomes that come from elsewhere, early, late or not at all, on real Kafka."""

import time

import confluent_kafka
import pytest

from tests.support.deployment import eventually
from tests.support.events import evidence, outcome

pytestmark = pytest.mark.usefixtures("unsteered")

IDS = [f"case-{number}" for number in range(300)]


def send_cases(deployment, ids=IDS):
    deployment.send(deployment.names.evidence, map(evidence, ids))


def test_any_keys_and_partitions_join_even_early_and_across_a_restart(deployment, with_params):
    names = deployment.names
    deployment.create_topic(names.evidence, 12)
    deployment.create_topic(names.outcomes, 3)
    worker = deployment.worker(*with_params).wait_until_ready()

    def sometimes_keyed(event):
        return event["case_id"] if event["case_id"].endswith("0") else None

    early = [outcome(case_id, False, "2020-01-01T00:00:01Z") for case_id in IDS[:100]]
    deployment.send(names.outcomes, early, sometimes_keyed, partitioner="consistent_random")
    deployment.send(names.outcomes, early, sometimes_keyed, partitioner="consistent_random")
    worker.wait_for_metric("outcomes_total", 100, result="repeated")
    assert not worker.metric("outcomes_total", result="wrong"), "they have no case yet"
    worker.kill()
    worker.start()

    deployment.send(
        names.evidence,
        map(evidence, IDS),
        lambda event: f"account-{event['case_id'][-2:]}",
        partitioner="murmur2",
    )
    reversals = [outcome(case_id, True, "2020-01-01T00:00:02Z") for case_id in IDS[:99]]
    later = [*map(outcome, IDS[100:]), *reversals, *early, *reversals]
    deployment.send(names.outcomes, later, sometimes_keyed, partitioner="consistent_random")
    deployment.wait_for_status(cases=300, acts=300, outcomes=300, errors=1)


def test_a_window_that_runs_out_while_the_join_is_down_loses_nothing(deployment, with_params):
    deciding = deployment.worker(*with_params, "--role", "decide,monitor", window="1s")
    deciding.wait_until_ready()
    send_cases(deployment)
    deployment.wait_for_decisions(len(IDS))
    with deployment.heartbeats():
        deployment.send(deployment.names.outcomes, map(outcome, IDS))
        time.sleep(4)
        deployment.worker(*with_params, "--role", "join", window="1s")
        status = deployment.wait_for_status(cases=300, pending_cases=0)
    assert (status["outcomes"], status["late_outcomes"], status["label_coverage"]) == (300, 0, 1)


def test_a_dead_feed_settles_nothing_and_its_backlog_counts(deployment, with_params):
    names = deployment.names
    worker = deployment.worker(*with_params, "--window", "100", window="5s").wait_until_ready()
    with deployment.heartbeats():
        send_cases(deployment, IDS[:200])
        deployment.send(names.outcomes, map(outcome, IDS[:199]))
        worker.wait_for_metric("risk_status", 1, status="within_target")
        worker.wait_for_metric("counted", 200, total="cases")
        worker.wait_for_metric("pending_cases", 0)

    send_cases(deployment, IDS[200:])
    status = deployment.wait_for_status(stale=True)
    assert (status["pending_cases"], status["risk_status"]) == (100, "insufficient_data")
    worker.wait_for_metric("settling_overdue", 1)

    # Its first outcomes must not settle the rest.
    deployment.send(names.outcomes, [*map(outcome, IDS[199:210]), outcome("no-such-case")])
    time.sleep(2)
    deployment.send(names.outcomes, map(outcome, IDS[210:]))
    with deployment.heartbeats():
        deployment.wait_for_status(
            pending_cases=0, outcomes=299, late_outcomes=1, unmatched_outcomes=1, stale=False
        )
    worker.wait_for_metric("outcomes_total", 1, result="late")

    def ledger_is_trimmed():
        consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": deployment.broker, "group.id": "x"}
        )
        oldest, _ = consumer.get_watermark_offsets(confluent_kafka.TopicPartition(names.ledger, 0))
        consumer.close()
        return oldest > 0

    eventually(ledger_is_trimmed, every=1)
