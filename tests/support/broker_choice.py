"""Finds real Kafka for a test run: a named broker, else Docker, else Apache's jars."""

import contextlib
import os
import tempfile

import docker

from tests.support.broker import KAFKA_VERSION, PROPERTIES, LocalBroker, free_port

BROKER_VARIABLE = "GROUNDED_DECISION_TEST_BROKER"


@contextlib.contextmanager
def shared_broker():
    """Yield a broker's address, or raise BrokerUnavailable."""
    if named := os.environ.get(BROKER_VARIABLE):
        yield named
    elif _docker_runs():
        port = free_port()
        with _container(port):
            yield f"127.0.0.1:{port}"
    else:
        with (
            tempfile.TemporaryDirectory(prefix="kafka-") as directory,
            LocalBroker(directory) as broker,
        ):
            yield broker.address


def _docker_runs():
    try:
        with contextlib.closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextlib.contextmanager
def _container(port):
    # testcontainers' own Kafka class fits only Confluent's image, so Apache's is set up here.
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.network import Network
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    properties = PROPERTIES | {
        "process.roles": "broker,controller",
        "node.id": "1",
        "controller.quorum.voters": "1@127.0.0.1:9093",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "INSIDE",
        "listeners": "HOST://:9092,CONTROLLER://127.0.0.1:9093,INSIDE://127.0.0.1:9094",
        "advertised.listeners": f"HOST://127.0.0.1:{port},INSIDE://127.0.0.1:9094",
        "listener.security.protocol.map": "HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
    }
    environment = {f"KAFKA_{key.upper().replace('.', '_')}": properties[key] for key in properties}
    # `with_bind_ports` takes no address, and Docker's own default is every interface.
    loopback = {"com.docker.network.bridge.host_binding_ipv4": "127.0.0.1"}
    with (
        Network(docker_network_kw={"options": loopback}) as network,
        DockerContainer(f"apache/kafka:{KAFKA_VERSION}", env=environment)
        .with_network(network)
        .with_bind_ports(9092, port)
        .waiting_for(LogMessageWaitStrategy("Kafka Server started")),
    ):
        yield
