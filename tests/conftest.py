"""Real Kafka for the tests that ask for it."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.apicurio import REGISTRY_VARIABLE, Apicurio, shared_registry
from tests.support.broker import BrokerUnavailable, LocalBroker, classpath
from tests.support.broker_choice import BROKER_VARIABLE, shared_broker

KAFKA_FIXTURES = {"broker", "own_broker", "secured_broker", "ruled_broker", "apicurio"}


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "kafka: needs real Apache Kafka (set from the fixtures used)"
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Start one broker and one registry for all parallel workers, which inherit the addresses."""
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    # With no broker to be had, each worker's fixture finds that out and reports it.
    with contextlib.suppress(BrokerUnavailable):
        os.environ[BROKER_VARIABLE] = stack.enter_context(shared_broker())
        os.environ[REGISTRY_VARIABLE] = stack.enter_context(shared_registry())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if KAFKA_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.kafka)


@contextlib.contextmanager
def _kafka_required(remedy):
    try:
        yield
    except BrokerUnavailable as error:
        reason = f"NOT TESTED ON KAFKA. {error}. {remedy}"
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture(scope="session")
def broker():
    """The address of a broker that all tests share, so give topics and groups unique names."""
    remedy = f"Docker, or a broker named in {BROKER_VARIABLE}, also serves."
    with _kafka_required(remedy), shared_broker() as address:
        yield address


@pytest.fixture(scope="session")
def apicurio():
    """A real Schema Registry that all tests share."""
    remedy = f"One named in {REGISTRY_VARIABLE} also serves."
    with _kafka_required(remedy), shared_registry() as url:
        yield Apicurio(url)


@pytest.fixture(scope="module")
def ruled_broker(tmp_path_factory):
    """A broker that holds new topics to the rules of a managed service, chosen by their prefix."""
    directory = tmp_path_factory.mktemp("ruled")
    source = Path(__file__).parent / "support" / "ManagedRules.java"
    with _kafka_required("This test gives its broker a plugin, so only Apache's jars serve."):
        # Debian's runtime has the compiler, though not its launcher.
        javac = ["java", "--module", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
        subprocess.run([*javac, "-cp", classpath(), "-d", directory, source], check=True)
    policy = {"create.topic.policy.class.name": source.stem}
    with LocalBroker(directory, properties=policy, plugins=[directory]) as local:
        yield local.address


@pytest.fixture
def broker_properties():
    return None


@pytest.fixture
def own_broker(request, tmp_path_factory, broker_properties):
    """A running LocalBroker that the test may stop, kill and start again.

    Server properties come from indirect parametrization, a test file's own `broker_properties`,
    or `.properties` at a restart.
    """
    properties = getattr(request, "param", broker_properties)
    with (
        _kafka_required("This test restarts its broker, so only Apache's jars serve."),
        LocalBroker(tmp_path_factory.mktemp("kafka"), properties=properties) as local,
    ):
        yield local
