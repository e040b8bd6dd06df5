"""Where the demo runs: a broker in this process's memory, or topics of its own on a real one."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import confluent_kafka

from worker.kafka.client.connection import Connection
from worker.topics.names import Names


@dataclass(frozen=True)
class DemoBroker:
    description: str
    connection: Connection
    names: Names
    # What `run` needs to be told of this broker.
    options: tuple[str, ...] = ()


@asynccontextmanager
async def embedded_broker() -> AsyncIterator[DemoBroker]:
    """librdkafka's mock cluster, which lives as long as the client that asked for it."""
    host = confluent_kafka.Producer(
        {"test.mock.num.brokers": 1, "enable.metrics.push": False, "log_level": 0}
    )
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield DemoBroker(
        "in memory, at-least-once",
        Connection(f"{broker.host}:{broker.port}"),
        Names("demo"),
        # Its transactions neither fence nor hide anything.
        ("--embedded-broker", "--guarantee", "at-least-once"),
    )


@asynccontextmanager
async def borrowed_broker(address: str) -> AsyncIterator[DemoBroker]:
    app = f"grounded-decision-demo-{secrets.token_hex(4)}"
    names = Names(app, f"{app}.evidence", f"{app}.outcomes", f"{app}.decisions")
    connection = Connection(address, app)
    async with connection.open(connection.admin()) as admin:
        try:
            yield DemoBroker(f"Kafka at {address}, exactly-once", connection, names)
        finally:
            # The groups' offsets go with the topics, and Kafka drops a group that has none.
            topics = [*names.all_topics]
            await asyncio.shield(admin.delete_topics(topics))
