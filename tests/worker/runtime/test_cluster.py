"""Three Apache Kafka nodes, one of which dies."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from aiokafka import TopicPartition
from confluent_kafka.admin import NewTopic

from tests.support.broker import LocalBroker
from tests.support.deployment import Deployment, eventually
from tests.support.events import evidence, outcome
from worker.kafka.client.connection import Connection
from worker.kafka.client.reader import open_reader

REPLICATED = {
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
}


async def backlog_left_when_another_broker_is_heard(deployment):
    topic = deployment.names.outcomes
    busy, quiet = TopicPartition(topic, 0), TopicPartition(topic, 1)
    deployment.send(topic, [bytes(1000)] * 30_000, partition=0)
    async with open_reader(Connection(deployment.broker), poll_ms=1) as reader:
        positions = {busy: 0, quiet: 0}
        while not positions[quiet]:
            before, positions = positions, (await reader.read(positions, 1, 2**16)).ends
            if before[busy] < 3000 <= positions[busy]:
                deployment.send(topic, [b"late"], partition=1)
            await asyncio.sleep(0.005)
    return 30_000 - positions[busy]


@pytest.mark.parametrize("own_broker", [REPLICATED], indirect=True)
def test_a_dead_node_loses_nothing_and_stops_only_its_own_partition(
    own_broker, with_params, tmp_path
):
    def node(number):
        properties = REPLICATED | {"node.id": number, "controller.quorum.voters": own_broker.voter}
        return LocalBroker(
            tmp_path / f"node{number}", properties=properties | {"process.roles": "broker"}
        )

    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        _, third = threads.map(stack.enter_context, [node(2), node(3)])
        deployment = stack.enter_context(Deployment(own_broker.address, tmp_path))
        names = deployment.names
        eventually(lambda: len(deployment.admin.list_topics().brokers) == 3)
        with Deployment(own_broker.address, tmp_path) as other:
            topic = NewTopic(other.names.outcomes, 2, replica_assignment=[[1], [2]])
            other.admin.create_topics([topic])[topic.topic].result()
            assert asyncio.run(backlog_left_when_another_broker_is_heard(other)) > 5000
        # The last partition has no other copy, so it is left with no leader.
        topic = NewTopic(names.evidence, 3, replica_assignment=[[1], [2], [3]])
        deployment.admin.create_topics([topic])[names.evidence].result()
        worker = deployment.worker(*with_params).wait_until_ready()
        layouts = deployment.admin.list_topics().topics
        for name in (*names.internal_topics, names.decisions):
            assert {len(part.replicas) for part in layouts[name].partitions.values()} == {3}

        def send(numbers, partition):
            deployment.send(
                names.evidence, [evidence(f"{n}") for n in numbers], partition=partition
            )

        send(range(10_000), 2)
        deployment.wait_for_decisions(10_000)
        send(range(10_000, 30_000), 0)
        third.kill()
        send(range(30_000, 31_000), 1)
        deployment.wait_for_decisions(31_000, timeout=120)
        assert worker.stop() == 0
        worker.start().wait_until_ready()
        send(range(31_000, 31_500), 0)
        deployment.wait_for_decisions(31_500)

        third.start()
        send(range(31_500, 32_000), 2)
        deployment.send(names.outcomes, [outcome(f"{n}") for n in range(32_000)])
        deployment.wait_for_status(cases=32_000, acts=32_000, outcomes=32_000)
        decided = Counter(decision["case_id"] for decision in deployment.decisions())
        assert decided == Counter(map(str, range(32_000)))
        assert "Traceback" not in worker.log
