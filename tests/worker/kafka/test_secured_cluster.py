"""TLS, SASL and ACLs on a real broker."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time

import pytest
from aiokafka.errors import KafkaConnectionError

from tests.support.broker import BrokerUnavailable, classpath
from tests.support.deployment import Deployment, eventually
from tests.support.events import evidence, outcome
from tests.support.registry import StandInRegistry
from tests.support.release import release_environment
from tests.support.secured import (
    KEY_PASSWORD,
    PASSWORD,
    PLAIN_PASSWORD,
    SESSION_MS,
    Authority,
    SecuredBroker,
    token,
)
from worker.cli.app import run_command
from worker.cli.kafka_options import KafkaOptions
from worker.kafka.admin import permissions
from worker.kafka.admin.permissions import Grant
from worker.kafka.client import sockets
from worker.topics.names import ROLES
from worker.topics.requirements import grants_needed

pytestmark = pytest.mark.kafka
NEVER_RUN = "nothing.control does not exist"


@pytest.fixture(scope="module")
def secured_broker(tmp_path_factory):
    try:
        classpath()
    except BrokerUnavailable as error:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"NOT TESTED ON KAFKA. {error}")
    with SecuredBroker(tmp_path_factory.mktemp("secured")).running() as running:
        yield running


@pytest.fixture
def configure(monkeypatch):
    def set_variables(**options):
        for name, value in options.items():
            monkeypatch.setenv(f"GROUNDED_DECISION_{name.upper()}", str(value))

    return set_variables


@pytest.fixture
def connect(secured_broker, configure, capsys):
    """What `status` says of an app that has never run, which takes a working connection."""

    def status(listener, *options, **variables):
        configure(**variables)
        address = secured_broker.at.get(listener, listener)
        code = run_command(["status", "--broker", address, "--app", "nothing", *map(str, options)])
        said = "".join(capsys.readouterr())
        assert code == 1
        assert "s3cret" not in said
        return said

    return status


@pytest.fixture
def app(secured_broker, configure, tmp_path):
    """A deployment whose commands log in as a user of its own, who may do nothing yet."""
    with Deployment(secured_broker.address, tmp_path) as made:
        made.broker, made.user = secured_broker.at["LOGIN"], made.names.app
        secured_broker.set_password(made.user, PASSWORD)
        configure(
            tls_ca=secured_broker.ca,
            sasl_mechanism="SCRAM-SHA-512",
            sasl_username=made.user,
            sasl_password=PASSWORD,
        )
        yield made


def everything(names):
    topics = [*names.all_topics]
    return grants_needed(names, ROLES) | {Grant("topic", name, "Create") for name in topics}


def login(broker, mechanism="scram-sha-512", user="robot"):
    return "--tls-ca", broker.ca, "--sasl-mechanism", mechanism, "--sasl-username", user


def fresh_token():
    return token()


async def fresh_token_later():
    await asyncio.sleep(0)
    return token()


def token_and_expiry():
    return token(), 900_000


def failing_provider():
    raise ConnectionError("POST /token?client_secret=s3cret")


def test_tls(secured_broker, connect):
    assert NEVER_RUN in connect("TLS", "--tls-ca", secured_broker.ca)


def test_certificates_without_key_ids_serve_under_the_defaults_of_python_3_13(
    secured_broker, tmp_path
):
    as_on_3_13 = """
import runpy, ssl
def strict(*arguments, make=ssl.create_default_context, **options):
    context = make(*arguments, **options)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context
ssl.create_default_context = strict
runpy.run_module("worker", run_name="__main__")
"""
    with StandInRegistry(secured_broker.authority.issue("registry")) as registry:
        line = ["doctor", "--broker", secured_broker.at["TLS"], "--tls-ca", secured_broker.ca]
        line += ["--schema-registry", registry.url, "--schema-registry-ca", secured_broker.ca]
        python = [sys.executable, "-P", "-c", as_on_3_13]
        done = subprocess.run([*python, *line], env=release_environment(), capture_output=True)
    assert done.returncode == 0, done.stdout
    assert f"{registry.url} answers".encode() in done.stdout


def test_a_certificate_from_an_unknown_authority_is_refused(connect, tmp_path):
    assert re.search("is not trusted.*Give its authority in --tls-ca", connect("TLS", "--tls"))
    stranger = Authority(tmp_path, "stranger").certificate
    assert f"--tls-ca {stranger} lacks its authority" in connect("TLS", "--tls-ca", stranger)


def test_a_certificate_for_another_host_is_refused(secured_broker, connect):
    by_name = secured_broker.at["TLS"].replace("127.0.0.1", "localhost")
    said = connect(by_name, "--tls-ca", secured_broker.ca)
    assert "not valid for 'localhost'. Use a host name" in said
    assert "--tls-ca" not in said


def test_mutual_tls(secured_broker, connect, tmp_path):
    trust = "--tls-ca", secured_broker.ca
    assert "--tls-cert" in connect("MUTUAL", *trust)
    certificate, key = Authority(tmp_path, "stranger").issue("robot")
    assert "--tls-cert" in connect("MUTUAL", *trust, "--tls-cert", certificate, "--tls-key", key)
    certificate, key = secured_broker.authority.issue("robot", KEY_PASSWORD)
    own = "--tls-cert", certificate, "--tls-key", key
    assert NEVER_RUN in connect("MUTUAL", *trust, *own, tls_key_password=KEY_PASSWORD)


@pytest.mark.parametrize(
    ("mechanism", "password"),
    [("plain", PLAIN_PASSWORD), ("scram-sha-256", PASSWORD), ("SCRAM-SHA-512", PASSWORD)],
    ids=["plain", "scram-256", "scram-512"],
)
def test_a_password_logs_in_and_a_wrong_one_is_named(
    secured_broker, connect, tmp_path, mechanism, password
):
    file = tmp_path / "password"
    options = *login(secured_broker, mechanism), "--sasl-password-file", file
    file.write_bytes(f"\ufeff{password}\r\n".encode())
    assert NEVER_RUN in connect("LOGIN", *options)
    file.write_text("wrong s3cret\n")
    assert connect("LOGIN", *options) == (
        f"Error: {secured_broker.at['LOGIN']} refused the {mechanism.upper()} login of 'robot'. "
        "Check --sasl-username, the password, and that the user exists for this mechanism.\n"
    )


def test_a_password_goes_unencrypted_only_on_request(secured_broker, connect):
    options = login(secured_broker)[2:]
    assert "give --no-tls" in connect("CLEAR", *options, sasl_password=PASSWORD)
    assert NEVER_RUN in connect("CLEAR", *options, "--no-tls")


def test_a_token_from_a_file(secured_broker, connect, tmp_path):
    file = tmp_path / "token"
    options = *login(secured_broker, "oauthbearer")[:4], "--sasl-token-file", file
    assert "--sasl-token-file cannot be read" in connect("LOGIN", *options)
    file.write_text(token() + "\n")
    assert NEVER_RUN in connect("LOGIN", *options)
    file.write_text(expired := token(lifetime_s=-300))
    said = connect("LOGIN", *options)
    assert "refused the token" in said
    assert expired not in said


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        (fresh_token, NEVER_RUN),
        (fresh_token_later, NEVER_RUN),
        (token_and_expiry, "must return the token alone"),
        (failing_provider, "failing_provider raised ConnectionError."),
    ],
)
def test_a_token_from_a_provider(secured_broker, connect, provider, expected):
    hook = "--sasl-token-provider", f"{provider.__module__}:{provider.__name__}"
    assert expected in connect("LOGIN", *login(secured_broker, "oauthbearer")[:4], *hook)


def test_a_provider_in_a_file_may_have_any_name_and_print(secured_broker, with_params, tmp_path):
    file = tmp_path / "worker.py"
    file.write_text(
        f"print('loading')\ndef token():\n    print('{{', flush=True)\n    return {token()!r}\n"
    )
    options = *login(secured_broker, "oauthbearer")[:4], "--sasl-token-provider", f"{file}:token"
    with Deployment(secured_broker.address, tmp_path) as app:
        app.broker = secured_broker.at["LOGIN"]
        worker = app.worker(*with_params, *options).wait_until_ready()
        app.send(app.names.evidence, [evidence("a")])
        worker.wait_for_metric("decisions_total", 1)
        assert worker.metric("role_restarts_total") == 0
        status = app.command("status", "--json", *options)
        assert json.loads(status.stdout)["params"]
        assert "loading" in status.stderr


def test_the_wrong_kind_of_listener_is_named(secured_broker, connect):
    trust = "--tls-ca", secured_broker.ca
    assert "wants TLS" in connect("TLS")
    assert "has no TLS" in connect(secured_broker.address, *trust)
    assert "wants a login" in connect("LOGIN", *trust)
    assert "advertised.listeners" in connect("ASTRAY")
    assert "takes no SASL" in connect("TLS", *login(secured_broker), sasl_password=PASSWORD)
    assert "does not offer PLAIN" in connect("BRIEF", *login(secured_broker, "plain"))


def test_no_request_fails_when_a_session_ends(secured_broker, monkeypatch):
    connection = KafkaOptions(
        broker=secured_broker.at["BRIEF"],
        tls_ca=secured_broker.ca,
        sasl_mechanism="scram-sha-512",
        sasl_username="robot",
        sasl_password=PASSWORD,
    ).connection()

    async def ask_across_an_expiry():
        # The admin client tries nothing twice.
        async with connection.open(connection.admin()) as admin:
            before = await admin.describe_cluster()
            await asyncio.sleep(SESSION_MS / 1000 + 0.2)
            assert await admin.describe_cluster() == before

    asyncio.run(ask_across_an_expiry())
    # Without the early replacement, this broker does cut the connection.
    monkeypatch.setattr(sockets, "_USABLE_SHARE", 10)
    with pytest.raises(KafkaConnectionError):
        asyncio.run(ask_across_an_expiry())


def test_sessions_expire_under_load_with_nothing_lost_repeated_or_leaked(
    secured_broker, app, with_params
):
    for_status = Grant("topic", app.names.status, "Read")
    secured_broker.allow(app.user, {*everything(app.names), for_status})
    app.broker = secured_broker.at["BRIEF"]
    worker = app.worker(*with_params, "--log-level", "debug", "--log-format", "json")
    worker.wait_until_ready()

    app.send(app.names.evidence, [evidence("private-bad", "private-value")])
    sent, producer = [f"private-{number}" for number in range(30_000)], app.producer()
    for number, case_id in enumerate(sent):
        producer.produce(app.names.evidence, json.dumps(evidence(case_id, 0.123454321)))
        producer.produce(app.names.outcomes, json.dumps(outcome(case_id)))
        if number % 150 == 0:
            time.sleep(5 * SESSION_MS / 1000 / 200)
    assert producer.flush(60) == 0

    app.wait_for_status(cases=len(sent) + 1, acts=len(sent), outcomes=len(sent))
    assert sorted(d["case_id"] for d in app.decisions()) == sorted([*sent, "private-bad"])
    assert worker.metric("role_restarts_total") == 0
    shown = [" ".join(process.cmdline()) for process in worker.processes()]
    shown += [app.command("status").stdout, json.dumps(app.status()), worker.get("/metrics")[1]]
    assert worker.stop() == 0
    lines = [json.loads(line) for line in worker.log.splitlines()]
    assert {line["process"] for line in lines} == {"run", *ROLES}
    logins = [line for line in lines if line["message"].startswith("Authenticated as")]
    assert len(logins) > 100
    for text in (*shown, worker.log, str(app.control_records())):
        assert not [word for word in ("s3cret", "private-", "123454321") if word in text]


def test_each_roles_listed_acls_carry_the_whole_loop(secured_broker, app):
    secured_broker.allow(app.user, everything(app.names))
    denials_start_at = secured_broker.node.log.stat().st_size
    options = "--max-risk", "0.2"
    first = app.worker(*options, "--role", "monitor", window="1s")
    eventually(lambda: "Metrics are at" in first.log or first.process.poll())
    first.kill()
    workers = []
    for role in ROLES:
        user = f"{app.user}-{role}"
        secured_broker.set_password(user, PASSWORD)
        secured_broker.allow(user, grants_needed(app.names, [role]))
        workers.append(app.worker(*options, "--role", role, "--sasl-username", user, window="1s"))
    for worker in workers:
        worker.wait_until_ready()
    ids = [f"case-{number}" for number in range(1500)]
    app.send(app.names.evidence, [*(evidence(i, n / 1500) for n, i in enumerate(ids)), b"bad"])
    app.send(app.names.outcomes, [*map(outcome, ids), b"bad"])

    def ledger_was_trimmed():
        first = [record.offset() for record in app.read(app.names.ledger)[:1]]
        return first and first != [0]

    with app.heartbeats():
        eventually(lambda: "promotion" in [record["type"] for record in app.control_records()])
        eventually(ledger_was_trimmed, every=1)
    assert len(app.read(app.names.dead_letters)) == 2
    assert not [worker.log for worker in workers if "WARNING" in worker.log]
    logged = secured_broker.node.log.read_bytes()[denials_start_at:].decode().splitlines()
    assert not [line for line in logged if f"User:{app.user}" in line and "is Denied" in line]


def test_each_missing_acl_is_found(secured_broker, app):
    connection = KafkaOptions(
        broker=app.broker,
        tls_ca=secured_broker.ca,
        sasl_mechanism="scram-sha-512",
        sasl_username=app.user,
        sasl_password=PASSWORD,
    ).connection()
    needed = grants_needed(app.names, ROLES)

    async def missing(grants=needed):
        async with connection.socket(await connection.reach()) as socket:
            return await permissions.missing(socket, grants)

    assert asyncio.run(missing()) == needed
    assert asyncio.run(missing(for_decide := grants_needed(app.names, ["decide"]))) == for_decide
    app.create_topic(app.names.ledger, 1)
    withheld = {
        Grant("topic", app.names.ledger, "Delete"),
        Grant("topic", app.names.evidence, "DescribeConfigs"),
        Grant("topic", app.names.counts, "Write"),
        Grant("topic", app.names.settled, "Read"),
        Grant("topic", app.names.status, "Create"),
        Grant("group", app.names.group("join"), "Read"),
        Grant("transactional-id", f"{app.names.group('monitor')}.", "Write"),
    }
    secured_broker.allow(app.user, everything(app.names) - withheld)
    assert asyncio.run(missing()) == withheld

    worker = app.worker("--max-risk", "0.05")
    assert worker.process.wait(30) == 1
    assert all(line in worker.log for line in permissions.in_words(withheld))
    doctor = app.command("doctor", *worker.arguments[4:12], check=False)
    assert doctor.returncode == 1
    assert all(line in doctor.stdout for line in permissions.in_words(withheld))
    # This broker creates any topic that is asked for.
    assert [t for t in app.admin.list_topics().topics if app.user in t] == [app.names.ledger]


@pytest.mark.parametrize(
    ("kind", "name", "operation"),
    [
        ("topic", "{app}-decisions", "Write"),
        ("topic", "{app}-evidence", "Read"),
        ("topic", "{app}.control", "Read"),
        ("group", "{app}.decide", "Read"),
        ("transactional-id", "{app}.decide.", "Write"),
    ],
)
def test_an_acl_that_is_taken_away_stops_the_worker_by_name(
    secured_broker, app, with_params, kind, name, operation
):
    secured_broker.allow(app.user, everything(app.names))
    worker = app.worker(*with_params, "--role", "decide").wait_until_ready()
    name = name.format(app=app.user)
    secured_broker.revoke(app.user, Grant(kind, name, operation))
    app.send(name if name == app.names.control else app.names.evidence, [evidence("a")])
    assert worker.process.wait(30) == 1
    assert f"ACLs must also allow this user: {operation} on {kind} {name}" in worker.log
    assert "Traceback" not in worker.log


def test_a_changed_password_stops_the_worker_by_name(secured_broker, app, with_params):
    secured_broker.allow(app.user, everything(app.names))
    app.broker = secured_broker.at["BRIEF"]
    worker = app.worker(*with_params, "--role", "decide", "--log-format", "json")
    worker.wait_until_ready()
    secured_broker.set_password(app.user, "another")
    assert worker.process.wait(40) == 1
    messages = [json.loads(line)["message"] for line in worker.log.splitlines()]
    assert any(f"refused the SCRAM-SHA-512 login of '{app.user}'" in text for text in messages)


def test_the_commands_listed_acls(secured_broker, app, with_params, configure, capsys, tmp_path):
    names, viewer = app.names, f"{app.user}-viewer"
    secured_broker.allow(app.user, everything(names))
    first = app.worker(*with_params, "--role", "monitor")
    eventually(lambda: "Metrics are at" in first.log or first.process.poll())
    first.kill()
    secured_broker.set_password(viewer, PASSWORD)
    configure(sasl_username=viewer, broker=app.broker, app=names.app)

    def allow(operation, *topics):
        secured_broker.allow(viewer, [Grant("topic", topic, operation) for topic in topics])

    def refusal(*line):
        assert run_command(line) == 1
        return capsys.readouterr().err

    assert "you may not describe it" in refusal("status")
    allow("Describe", names.control, names.evidence, names.outcomes, names.ledger)
    assert f"refuse this user access to a topic ({names.control})" in refusal("params", "list")
    allow("Read", names.control, names.status)
    assert run_command(["params", "list"]) == 0
    assert "refuse this user access to a consumer group" in refusal("status")
    secured_broker.allow(viewer, [Grant("group", names.group(r), "Describe") for r in ROLES[:2]])
    assert run_command(["status"]) == 0

    assert "refuse this user access to any topic for writing" in refusal("hold")
    allow("Write", names.evidence)
    assert f"refuse this user access to a topic ({names.control})" in refusal("hold")
    assert "hold" not in [record["type"] for record in app.control_records()]
    allow("Write", names.control)
    assert run_command(["hold"]) == 0
    assert app.control_records()[-1]["type"] == "hold"

    allow("Read", names.dead_letters)
    assert run_command(["dead-letters", "list"]) == 0
    (tmp_path / "mended").write_text(json.dumps({"topic": names.evidence, "value": evidence("a")}))
    assert run_command(["dead-letters", "resend", str(tmp_path / "mended")]) == 0
