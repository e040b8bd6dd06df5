import pickle
import socket
import time

import pytest

from tests.support.broker import free_port
from tests.support.secured import KEY_PASSWORD, Authority
from worker.cli.app import run_command
from worker.cli.kafka_options import KafkaOptions, SchemaRegistryOptions
from worker.kafka.client import connection as module
from worker.kafka.client import sockets
from worker.kafka.client.connection import Connection

SCRAM = "--sasl-mechanism scram-sha-512 --sasl-username app"


@pytest.fixture
def refusal(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def doctor(options, broker=None):
        broker = f"127.0.0.1:{free_port()}" if broker is None else broker
        assert run_command(["doctor", "--broker", broker, *options.split()]) == 1
        said = "".join(capsys.readouterr())
        assert "s3cret" not in said
        return said

    return doctor


@pytest.mark.parametrize(
    ("typed", "addresses"),
    [
        ("a:1", ["a:1"]),
        ("kafka://a.b.:1/", ["a.b.:1"]),
        (" a , b_c:2,", ["a:9092", "b_c:2"]),
        ("[::1]:9093", ["[::1]:9093"]),
    ],
)
def test_addresses(typed, addresses):
    assert list(map(str, Connection(typed).addresses)) == addresses


@pytest.mark.parametrize(
    "typed",
    [
        "",
        ",",
        ":9092",
        "a:",
        "a:x",
        "a:0",
        "a:70000",
        "a:1;b:2",
        "a..b:1",
        "[::1",
        "a" * 99,
        "a:1/b",
        "SASL_SSL://a:1",
        "app:s3cret@a:1",
    ],
)
def test_a_malformed_broker_is_named(refusal, typed):
    assert refusal("", typed).startswith("Error: --broker ")


def test_a_closed_port_is_reported(refusal):
    assert "No Kafka broker answers at 127.0.0.1:" in refusal("")


def test_a_port_that_never_answers_is_given_up(refusal, monkeypatch):
    assert module.HANDSHAKE_TIMEOUT_S <= 5
    monkeypatch.setattr(sockets, "HANDSHAKE_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        began = time.monotonic()
        assert "No Kafka broker answers" in refusal("", f"127.0.0.1:{mute.getsockname()[1]}")
    assert time.monotonic() - began < module.REQUEST_TIMEOUT_MS / 1000


def test_a_mute_address_does_not_hide_a_good_one(broker, capsys, monkeypatch):
    monkeypatch.setattr(sockets, "HANDSHAKE_TIMEOUT_S", 1)
    monkeypatch.setattr("random.shuffle", lambda hosts: None)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        both = f"127.0.0.1:{mute.getsockname()[1]},{broker}"
        run_command(["status", "--broker", both, "--app", "nothing"])
    assert "nothing.control does not exist" in capsys.readouterr().err


@pytest.mark.parametrize(
    "option",
    [
        "sasl-password",
        "tls-key-password",
        "schema-registry-password",
        "schema-registry-key-password",
    ],
)
def test_no_option_takes_a_secret(refusal, option):
    for typed in (f"--{option} s3cret", f"--{option}=s3cret", f"--{option} -s3cret"):
        assert f"--{option} would show the secret" in refusal(typed)
    assert f"--{option}-file cannot be read" in refusal(f"--{option}-file s3cret")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--sasl-username app", "Give --sasl-mechanism"),
        ("--sasl-mechanism kerberos", "must be plain,"),
        (SCRAM, "GROUNDED_DECISION_SASL_PASSWORD or --sasl-password-file"),
        (f"{SCRAM} --sasl-password-file empty", "is empty"),
        (f"{SCRAM} --sasl-password-file huge", "is larger than"),
        ("--sasl-mechanism oauthbearer", "either --sasl-token-file or"),
        ("--sasl-mechanism oauthbearer --sasl-token-provider no_such:f", "No module named"),
        ("--sasl-mechanism oauthbearer --sasl-token-provider json", "is not a function"),
        ("--sasl-mechanism oauthbearer --sasl-token-provider ./a.py", "file.py:function"),
        ("--sasl-mechanism oauthbearer --sasl-token-provider a.py:f", "No such file"),
        ("--tls-ca absent.pem", "Cannot read absent.pem"),
        ("--tls-ca empty", "no certificate in PEM form"),
        ("--tls-ca ca.pem --no-tls", "contradicts"),
        ("--tls-key one.key", "give --tls-cert"),
        ("--tls-cert one.pem", "Both must be in PEM form"),
        ("--tls-cert locked.pem --tls-key one.key", "does not belong"),
        ("--tls-cert locked.pem --tls-key locked.key", "is encrypted, and no password"),
        (
            "--tls-cert locked.pem --tls-key locked.key --tls-key-password-file wrong",
            "password must",
        ),
        ("--schema-registry registry:8081", "no URL like"),
        ("--schema-registry http://127.0.0.1:x", "no URL like"),
        ("--schema-registry http://app:s3cret@127.0.0.1", "must not hold a user"),
        (
            "--schema-registry http://127.0.0.1 --schema-registry-username app",
            "goes with a password",
        ),
        ("--schema-registry-ca ca.pem", "Give the registry's address"),
    ],
)
def test_a_mistake_is_named_before_connecting(refusal, tmp_path, options, said):
    authority = Authority(tmp_path, "ca")
    authority.issue("one")
    authority.issue("locked", KEY_PASSWORD)
    for name, text in {"empty": "\n", "huge": "s3cret" * 20_000, "wrong": "s3cret"}.items():
        (tmp_path / name).write_text(text)
    assert said in refusal(options)


def test_a_secret_comes_from_the_config_file(refusal, tmp_path):
    (tmp_path / "app.toml").write_text('sasl-password = "s3cret"\n')
    assert "No Kafka broker answers" in refusal(f"{SCRAM} --config app.toml")


def test_secrets_reach_a_child_process_and_no_repr(tmp_path):
    certificate, key = Authority(tmp_path, "ca").issue("app", KEY_PASSWORD)
    kafka = KafkaOptions(
        broker="127.0.0.1:1",
        tls_cert=certificate,
        tls_key=key,
        tls_key_password=KEY_PASSWORD,
        sasl_mechanism="plain",
        sasl_username="app",
        sasl_password="s3cret",
    )
    registry = SchemaRegistryOptions(
        schema_registry="http://127.0.0.1:1",
        schema_registry_username="app",
        schema_registry_password="s3cret",
    )
    made = kafka.connection(), registry.options()
    assert "s3cret" not in repr((kafka, registry, made))
    assert pickle.loads(pickle.dumps(made)) == made
    options = made[0].client_options()
    assert (options["security_protocol"], options["sasl_plain_password"]) == ("SASL_SSL", "s3cret")
    assert options["ssl_context"].check_hostname
