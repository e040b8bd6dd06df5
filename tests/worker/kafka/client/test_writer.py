"""On real Kafka. Cut connections and dead brokers are in tests/worker/runtime."""

import asyncio
import itertools

from aiokafka import TopicPartition

from worker.kafka.client.connection import Connection
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.writer import Writer

VALUES = [b"%300d" % number for number in range(6)]


def written(deployment, prepare):
    async def write():
        connection, outbox = Connection(deployment.broker), Outbox()
        outbox.extend(topic, 0, VALUES, VALUES)
        async with connection.open(Writer(connection.client())) as writer:
            prepare(writer)
            await writer.write(outbox.packed({topic: 1500}))

    deployment.create_topic(topic := deployment.names.evidence, 1)
    asyncio.run(write())
    return [record.value() for record in deployment.read(topic)]


def test_no_batch_gets_ahead_of_a_first_one_that_never_arrived(deployment):
    def lose_the_first_request(writer):
        send, turns = writer._answer, itertools.count()
        writer._answer = lambda *request: send(*request) if next(turns) else asyncio.sleep(0)

    assert written(deployment, lose_the_first_request) == VALUES


def test_sequence_numbers_go_on_from_0_after_the_greatest(deployment):
    def near_the_end(writer):
        writer._sequences[TopicPartition(deployment.names.evidence, 0)] = 2**31 - 3

    assert written(deployment, near_the_end) == VALUES
