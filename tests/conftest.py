"""Real Kafka for the tests that ask for it."""

import contextlib
import os

import pytest

from tests.support.broker import BrokerUnavailable, LocalBroker
from tests.support.broker_choice import BROKER_VARIABLE, shared_broker

KAFKA_FIXTURES = {"broker", "own_broker", "secured_broker"}


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "kafka: needs real Apache Kafka (set from the fixtures used)"
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Start one broker for all parallel workers, which inherit its address."""
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    # With no broker to be had, each worker's fixture finds that out and reports it.
    with contextlib.suppress(BrokerUnavailable):
        os.environ[BROKER_VARIABLE] = stack.enter_context(shared_broker())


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


@pytest.fixture
def own_broker(request, tmp_path_factory):
    """A running LocalBroker that the test may stop, kill and start again.

    Server properties come from indirect parametrization, or from `.properties` at a restart.
    """
    properties = getattr(request, "param", None)
    with (
        _kafka_required("This test restarts its broker, so only Apache's jars serve."),
        LocalBroker(tmp_path_factory.mktemp("kafka"), properties=properties) as local,
    ):
        yield local
