"""A link that is silent, slow or rationed delays decisions and never stops them. On real Kafka."""

import asyncio
import random
from collections import Counter

import pytest
from aiokafka import TopicPartition

from tests.support.deployment import Deployment, eventually
from tests.support.events import evidence
from tests.support.link import Link
from worker.kafka.client.connection import Connection
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.transactions import Transactor
from worker.kafka.client.writer import Writer

SLOW = 256 * 1024


@pytest.fixture
def broker_properties(link):
    return link.listener


@pytest.fixture
def linked(own_broker, link, tmp_path):
    with Deployment(own_broker.address, tmp_path) as deployment:
        deployment.workers_broker = link.address
        yield deployment


def decided_once(deployment, count, timeout):
    found = Counter(d["case_id"] for d in deployment.wait_for_decisions(count, timeout))
    return found == Counter(map(str, range(count)))


async def write_through_cuts(link, topic, transactional):
    connection, chance = Connection(link.address), random.Random(0)
    client = connection.client()
    async with connection.open(
        Transactor(client, topic, 60) if transactional else Writer(client)
    ) as writer:
        link.cut_after(chance.randrange(5000, 60_000) for _ in range(40))
        for turn in range(10):
            outbox = Outbox()
            for number in range(turn * 1000, turn * 1000 + 1000):
                outbox.add(topic, number % 2, b"%200d" % number)
            batches = outbox.packed({topic: 4000})
            offsets = {TopicPartition(topic, 0): (turn, "")}
            await (
                writer.commit(batches, topic, offsets) if transactional else writer.write(batches)
            )


def test_cut_connections_lose_and_repeat_nothing_and_silent_ones_are_replaced(
    linked, link, with_params
):
    for transactional in (False, True):
        linked.create_topic(topic := f"cut-{transactional}", 2)
        asyncio.run(write_through_cuts(link, topic, transactional))
        written = sorted(linked.read(topic), key=lambda record: record.partition())
        numbers = [int(record.value()) for record in written]
        assert numbers == [*range(0, 10_000, 2), *range(1, 10_000, 2)]

    worker = linked.worker(*with_params).wait_until_ready()
    link.silence_open_connections()
    linked.send(linked.names.evidence, [evidence("0")])
    # The chaos run holds it to 30 s, on a machine that does nothing else.
    assert decided_once(linked, 1, timeout=60)
    linked.wait_for_status(cases=1, monitor_is_up=True)
    assert "Traceback" not in worker.log


def test_brokers_that_move_to_new_addresses_are_followed(linked, link, own_broker, with_params):
    with Link(beside=link) as bootstrap:
        linked.workers_broker = bootstrap.address
        linked.worker(*with_params, "--role", "decide").wait_until_ready()
        own_broker.stop()
        link.close()
        own_broker.properties = bootstrap.listener
        own_broker.start()
        linked.send(linked.names.evidence, [evidence("0")])
        assert decided_once(linked, 1, timeout=90)
        eventually(lambda: linked.status()["workers"])


# A quota lets the first few megabytes through at once.
@pytest.mark.parametrize(("limit", "count"), [("a quota", 25_000), ("a slow link", 15_000)])
def test_a_backlog_drains_through(limit, count, linked, link, own_broker, with_params):
    names = linked.names
    linked.create_topic(names.evidence, 1)
    linked.send(names.evidence, [evidence(f"{n}") for n in range(count)], compression_type="lz4")
    if limit == "a quota":
        own_broker.limit_producers(names.app, SLOW)
    else:
        link.bytes_per_s = SLOW
    worker = linked.worker(*with_params, "--role", "decide", "--start-from", "earliest")
    eventually(lambda: worker.metric("decisions_total") == count, timeout=150, every=0.5)
    assert decided_once(linked, count, timeout=10)
    times = [decision["decided_at_ms"] for decision in linked.decisions()]
    assert max(times) - min(times) > 5000, "the limit did not apply"
