"""`run` as a process: what it refuses at its start, and how it stops. On real Kafka."""

import time

import psutil
from confluent_kafka.admin import NewPartitions

from tests.support.deployment import eventually
from tests.support.events import evidence


def all_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))


def test_a_new_app_must_be_told_what_to_do_with_old_evidence(deployment, with_params):
    topic = deployment.names.evidence
    deployment.create_topic(topic, 2)
    deployment.send(topic, [evidence("old")])
    assert "--max-risk" in deployment.worker("--start-from", "latest").refusal()
    assert "--start-from" in deployment.worker(*with_params).refusal()

    worker = deployment.worker(*with_params, "--role", "decide", "--start-from", "latest")
    worker.wait_until_ready().stop()
    deployment.send(topic, [evidence("while down")])
    deployment.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    eventually(lambda: len(deployment.admin.list_topics(topic).topics[topic].partitions) == 3)
    deployment.send(topic, [evidence("on a new partition")], partition=2)
    worker.start()
    decided = {decision["case_id"] for decision in deployment.wait_for_decisions(2)}
    assert decided == {"while down", "on a new partition"}


def test_internal_topics_that_would_lose_state_are_refused(deployment, with_params):
    names = deployment.names
    deployment.worker(*with_params, "--role", "decide", window="30d").wait_until_ready().stop()
    deployment.configure_topic(names.ledger, "retention.ms", 7 * 86_400_000)
    deployment.configure_topic(names.control, "cleanup.policy", "compact")
    deployment.admin.create_partitions([NewPartitions(names.ledger, 7)])[names.ledger].result()
    log = deployment.worker(*with_params, window="30d").refusal()
    assert f"--entity-name {names.ledger} --add-config retention.ms=-1" in log
    assert f"--entity-name {names.control} --add-config cleanup.policy=delete" in log
    assert f"{names.ledger} has 7 partitions, but this app needs 6" in log


def test_sigterm_commits_and_leaves_the_groups(deployment, with_params):
    names = deployment.names
    worker = deployment.worker(*with_params).wait_until_ready()
    processes = worker.processes()
    deployment.send(names.evidence, [evidence(f"{number}") for number in range(30_000)])
    eventually(lambda: worker.metric("decisions_total"), every=0.02)
    assert worker.stop() == 0
    assert all_gone(processes)

    groups = [names.group(role) for role in ("decide", "join", "monitor")]
    for described in deployment.admin.describe_consumer_groups(groups).values():
        assert described.result().members == []
    decided = len(deployment.read(names.decisions, "read_uncommitted"))
    status = deployment.status()
    assert decided == len(deployment.decisions()) == 30_000 - status["lag"][names.evidence]
    assert (status["workers"], status["monitor_is_up"]) == ([], False)
    assert "No decider is running" in deployment.command("status").stdout


def test_a_dead_role_is_restarted_and_no_child_outlives_the_worker(deployment, with_params):
    worker = deployment.worker(*with_params).wait_until_ready()
    for child in worker.processes()[1:]:
        child.kill()
    worker.wait_for_metric("role_restarts_total", 3)
    deployment.send(deployment.names.evidence, [evidence("after")])
    deployment.wait_for_status(cases=1)

    processes = worker.processes()
    worker.process.kill()
    eventually(lambda: all_gone(processes), timeout=10)


def test_a_role_that_keeps_crashing_ends_the_worker(deployment, with_params):
    worker = deployment.worker(*with_params, "--role", "decide").wait_until_ready()
    deadline = time.monotonic() + 60
    while worker.process.poll() is None and time.monotonic() < deadline:
        for child in worker.processes()[1:]:
            child.kill()
        time.sleep(0.3)
    assert "keeps crashing" in worker.refusal()


def test_two_workers_cannot_share_a_port_or_a_data_directory(deployment, with_params):
    first = deployment.worker(*with_params, "--role", "join").wait_until_ready()
    second = deployment.worker(*with_params, "--role", "join")
    second.kill()
    own_port, second.port = second.port, first.port
    assert "Choose another --port" in second.start().refusal()
    second.port, second.data_dir = own_port, first.data_dir
    assert "its own --data-dir" in second.start().refusal()
    assert first.get("/readyz")[0] == 200


def test_changes_that_would_do_harm_in_silence_are_refused(deployment, with_params):
    names, other = deployment.names, f"{deployment.names.app}-other"
    running = deployment.worker(*with_params, window="60d").wait_until_ready()
    assert "--shorten-outcome-window" in deployment.worker(*with_params, window="60s").refusal()

    deployment.create_topic(other, 1)
    deployment.send(other, [evidence("old")])
    moving = deployment.worker(*with_params, "--start-from", "latest", window="60d")
    moving.kill()
    moving.arguments[moving.arguments.index(names.evidence)] = other
    assert "Stop them all" in moving.start().refusal()
    moving = deployment.worker(*with_params, window="60d")
    moving.kill()
    moving.arguments[moving.arguments.index(names.decisions)] = other
    assert "Stop them all" in moving.start().refusal()
    deployment.admin.delete_topics([other])[other].result()
    assert deployment.decisions() == []

    deployment.send(names.evidence, [evidence("first")])
    deployment.wait_for_decisions(1)
    running.stop()
    for topic in (names.counts, names.control):
        deployment.admin.delete_topics([topic])[topic].result()
        eventually(lambda gone=topic: gone not in deployment.admin.list_topics().topics)
        assert f"has lost {topic}." in deployment.worker(*with_params, window="60d").refusal()


def test_a_role_whose_every_batch_fails_is_unhealthy_until_one_succeeds(
    deployment, with_params, tripwires
):
    worker = deployment.worker(*with_params, "--role", "decide", env=tripwires.env)
    worker.wait_until_ready()
    tripwires.arm("every-commit-times-out", 0)
    deployment.send(deployment.names.evidence, [evidence("a")])
    eventually(lambda: worker.get("/healthz")[0] == 503, timeout=120)
    assert deployment.decisions() == []
    tripwires.disarm("every-commit-times-out")
    deployment.wait_for_decisions(1)
    eventually(lambda: worker.get("/healthz")[0] == 200)
