"""A start that could do harm is refused, and a refused start changes nothing. On real Kafka."""

import json
from collections import Counter
from dataclasses import replace

import confluent_kafka

from grounded_decision.loop.records.settled import SETTLED
from tests.support.deployment import Deployment, eventually
from tests.support.events import evidence, outcome, write_params


def test_a_refused_start_changes_nothing_and_a_change_is_logged(deployment, with_params, tmp_path):
    names, changes = deployment.names, ("--window", "77", "--relearn", "off")
    write_params(other := tmp_path / "other.json", highest_score=0.4)
    too_loose = "--params", other, "--max-risk", "1%"
    assert "above --max-risk" in deployment.worker(*too_loose).refusal()
    assert not set(names.all_topics) & deployment.admin.list_topics().topics.keys()

    running = deployment.worker(*with_params, "--window", "500", "--role", "join,monitor")
    running.wait_until_ready()
    logged = deployment.control_records()
    assert "above --max-risk" in deployment.worker(*too_loose, *changes).refusal()
    second = deployment.worker(*with_params, *changes)
    second.kill()
    second.data_dir = running.data_dir
    assert "its own --data-dir" in second.start().refusal()
    assert deployment.control_records() == logged

    changing = deployment.worker(*with_params, *changes, "--role", "monitor").wait_until_ready()
    for worker in (running, changing):
        assert "--window from 500 to 77; --relearn from on to off" in worker.log


def test_a_restart_with_a_lower_max_risk_never_acts_on_the_params_in_force(deployment, with_params):
    deployment.worker(*with_params, "--role", "monitor").wait_until_ready().stop()
    deployment.send(deployment.names.evidence, [evidence("a")])
    for roles in ("decide,monitor", "decide"):
        worker = deployment.worker(*with_params, "--max-risk", "1%", "--role", roles)
        assert "learned for a risk of 5%, above --max-risk 1%" in worker.refusal()
    assert deployment.decisions() == []


def test_two_apps_may_share_inputs_but_not_a_decisions_topic(deployment, with_params, tmp_path):
    names, options = deployment.names, (*with_params, "--role", "decide", "--start-from", "latest")
    first = deployment.worker(*options).wait_until_ready()
    with Deployment(deployment.broker, tmp_path / "second") as second:
        own_decisions = second.names.decisions
        second.names = replace(names, app=second.names.app)
        assert f"The app {names.app} writes its decisions" in second.worker(*options).refusal()

        second.names = replace(second.names, decisions=own_decisions)
        shadow = second.worker(*options).wait_until_ready()
        deployment.send(names.evidence, [evidence("a")])
        assert len(deployment.wait_for_decisions(1)) == len(second.wait_for_decisions(1)) == 1

        # A stopped app keeps its topic until it is released, and then cannot take it back.
        first.stop(), shadow.stop()
        second.names = replace(names, app=second.names.app)
        moving = second.worker(*with_params, "--role", "monitor")
        assert f"--delete --group {names.group('decide')}" in moving.refusal()
        deployment.delete_group("decide")
        moving.start().wait_until_ready()
        assert f"The app {second.names.app} writes its decisions" in first.start().refusal()
        deployment.admin.delete_topics([own_decisions])[own_decisions].result()


def test_expired_offsets_neither_skip_cases_nor_repeat_them(deployment, with_params):
    names, options = deployment.names, (*with_params, "--partitions", "1", "--start-from")
    worker = deployment.worker(*options, "latest", window="2s").wait_until_ready()
    with deployment.heartbeats():
        deployment.send(names.evidence, [evidence("settled")])
        deployment.send(names.outcomes, [outcome("settled")])
        eventually(lambda: deployment.read(names.settled))
    worker.stop()
    deployment.send(names.evidence, [evidence("backlog")])
    deployment.send(names.outcomes, [outcome("backlog", False)])
    for role in ("decide", "join"):
        deployment.delete_group(role)
    for end in ("earliest", "latest"):
        assert "--reset-offsets" in deployment.worker(*options, end, window="2s").refusal()

    backlog = [confluent_kafka.TopicPartition(names.evidence, 0, 1)]
    group = confluent_kafka.ConsumerGroupTopicPartitions(names.group("decide"), backlog)
    deployment.admin.alter_consumer_group_offsets([group])[group.group_id].result()
    first_outcome = [confluent_kafka.TopicPartition(names.outcomes, 0, 1)]
    next(iter(deployment.admin.delete_records(first_outcome).values())).result()
    assert "has deleted outcomes" in deployment.worker(*options, "latest", window="2s").refusal()
    # With a new disk, too.
    deployment.worker(*options, "latest", "--skip-lost-records", window="2s")
    with deployment.heartbeats():
        deployment.wait_for_status(cases=2, outcomes=2, errors=1, pending_cases=0)
    settled = (SETTLED.decode(record.value()) for record in deployment.read(names.settled))
    assert Counter(case_id for part in settled for case_id in part.case_ids) == {
        b"settled": 1,
        b"backlog": 1,
    }
    assert [json.loads(r.value())["case_id"] for r in deployment.read(names.decisions)] == [
        "settled",
        "backlog",
    ]
