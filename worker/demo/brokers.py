"""Where the demo runs: a broker in this process's memory, or topics of its own on a real one."""

import asyncio
import ctypes
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from confluent_kafka import cimpl

from grounded_decision.errors import UserError
from worker.kafka.client.connection import Connection
from worker.topics.names import Names

_PRODUCER = 0


@dataclass(frozen=True)
class DemoBroker:
    description: str
    connection: Connection
    names: Names
    # What `run` needs to be told of this broker.
    options: tuple[str, ...] = ()


@asynccontextmanager
async def embedded_broker() -> AsyncIterator[DemoBroker]:
    yield DemoBroker(
        "in memory, at-least-once",
        Connection(_start_mock_cluster()),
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


def _start_mock_cluster() -> str:
    """librdkafka's, which lives as long as this process. Returns its address.

    Only the C interface (rdkafka_mock.h) can stop each group from waiting 3 s for more members.
    """
    library, handle = ctypes.CDLL(cimpl.__file__), ctypes.c_void_p

    def call(name: str, result: type | None, *arguments: object) -> Any:
        function = library[f"rd_kafka_{name}"]
        function.restype = result
        return function(*arguments)

    config, no_error_text = handle(call("conf_new", handle)), (None, ctypes.c_size_t(0))
    call("conf_set", ctypes.c_int, config, b"log_level", b"0", *no_error_text)
    host = handle(call("new", handle, _PRODUCER, config, *no_error_text))
    if not (cluster := host and handle(call("mock_cluster_new", handle, host, 1))):
        raise UserError("The embedded broker cannot listen on 127.0.0.1. Give --broker.")
    call("mock_group_initial_rebalance_delay_ms", None, cluster, 0)
    return str(call("mock_cluster_bootstraps", ctypes.c_char_p, cluster).decode())
