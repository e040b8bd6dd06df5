"""The fault tests rest on these properties of the broker that they restart."""

import subprocess
import sys
from pathlib import Path

import psutil
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.support.broker import free_port


def test_a_killed_broker_returns_with_its_data_and_a_new_listener(own_broker):
    plain = {"bootstrap.servers": own_broker.address}
    admin = AdminClient(plain)
    admin.create_topics([NewTopic("kept", 1)])["kept"].result()
    producer = Producer(plain)
    producer.produce("kept", b"record")
    assert producer.flush(30) == 0

    own_broker.kill()
    secured = f"127.0.0.1:{free_port()}"
    own_broker.properties = {
        "listeners": f"SASL_PLAINTEXT://{secured}",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_ada="test";'
        ),
    }
    own_broker.start()

    login = {"sasl.mechanism": "PLAIN", "sasl.username": "ada", "sasl.password": "test"}
    admin = AdminClient(
        {"bootstrap.servers": secured, "security.protocol": "SASL_PLAINTEXT"} | login
    )
    (end,) = admin.list_offsets({TopicPartition("kept", 0): OffsetSpec.latest()}).values()
    assert end.result().offset == 1


def test_the_broker_ends_with_a_parent_that_is_killed(own_broker):
    own_broker.stop()
    script = (
        "import sys; from tests.support.broker import LocalBroker;"
        "broker = LocalBroker(sys.argv[1]).start(); print(broker.process.pid, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, own_broker.directory],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as parent:
        java = psutil.Process(int(parent.stdout.readline()))
        assert java.name() == "java"
        parent.kill()
    _, alive = psutil.wait_procs([java], timeout=10)
    # Where nothing reaps orphans, as in some containers, the dead process stays listed.
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
