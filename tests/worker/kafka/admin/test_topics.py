"""Topics on clusters that have rules of their own."""

import contextlib

import pytest
from confluent_kafka.admin import ConfigResource

from tests.support.deployment import Deployment
from tests.support.events import evidence, outcome
from tests.support.unreporting import unreporting
from worker.topics.names import Names

DAY_MS = 86_400_000


@contextlib.contextmanager
def deployed_on(service, broker, directory):
    with Deployment(broker, directory) as app:
        name = f"{service}-{app.names.app}"
        app.names = Names(name, f"{name}-evidence", f"{name}-outcomes", f"{name}-decisions")
        yield app


def doctor(app):
    topics = [f"--{role}-topic={topic}" for role, topic in app.names.user_topics.items()]
    return app.command("doctor", *topics, "--outcome-window=1h", check=False)


def setting(app, topic, name):
    (described,) = app.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return described.result()[name].value


@pytest.mark.parametrize(("service", "segment_mib"), [("confluent", 50), ("msk", 1024)])
def test_the_first_run_keeps_a_managed_services_rules(
    ruled_broker, tmp_path, with_params, service, segment_mib
):
    with deployed_on(service, ruled_broker, tmp_path) as app:
        names, before = app.names, doctor(app)
        assert before.returncode == 0
        assert not [topic for topic in app.admin.list_topics().topics if names.app in topic]
        worker = app.worker(*with_params).wait_until_ready()
        app.send(names.evidence, [evidence("a")])
        app.send(names.outcomes, [outcome("a", False)])
        app.wait_for_status(acts=1, errors=1)
        for said in (before.stdout, worker.log):
            assert f"declines our segment.bytes for {names.counts}" in said
        assert setting(app, names.counts, "segment.bytes") == str(segment_mib * 2**20)
        assert setting(app, names.counts, "cleanup.policy") == "compact"
        assert setting(app, names.ledger, "retention.ms") == "-1"


def test_doctor_fails_where_run_would_and_neither_creates_a_topic(
    ruled_broker, tmp_path, with_params
):
    with deployed_on("capped", ruled_broker, tmp_path) as app:
        examined, worker = doctor(app), app.worker(*with_params)
        assert (examined.returncode, worker.process.wait(60)) == (1, 1)
        for said in (examined.stdout, worker.log):
            assert "cannot be created: retention.ms=-1 is not allowed" in said
        assert not [topic for topic in app.admin.list_topics().topics if app.names.app in topic]


def test_settings_that_the_broker_does_not_report_stop_nothing(deployment, with_params):
    hidden = ["min.insync.replicas"]
    with unreporting(deployment.broker, hidden) as deployment.broker:
        deployment.create_topic(deployment.names.evidence, 1)
        as_on_redpanda = doctor(deployment)
        assert (as_on_redpanda.returncode, as_on_redpanda.stderr) == (0, "")

        hidden += ["cleanup.policy", "retention.", "max.message.bytes", "unclean.", "replication."]
        deployment.worker(*with_params, "--role", "decide").wait_until_ready()
        deployment.send(deployment.names.evidence, [evidence("a")])
        assert deployment.wait_for_decisions(1)[0]["verdict"] == "act"
        assert "does not report cleanup.policy" in deployment.command("doctor").stdout


def test_the_decisions_topic_outlasts_the_outcome_window(deployment, with_params):
    decisions = deployment.names.decisions
    deployment.worker(*with_params, "--role", "decide", window="60d").wait_until_ready()
    assert int(setting(deployment, decisions, "retention.ms")) == 240 * DAY_MS
    deployment.configure_topic(decisions, "retention.ms", 7 * DAY_MS)
    assert "can be gone before its outcome comes" in deployment.command("doctor").stdout
