"""How to reach the cluster. Every client is made here."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError

from grounded_decision.errors import UserError
from worker.kafka.security import Sasl, Tls, client_security

CONNECT_TIMEOUT_S = 8
REQUEST_TIMEOUT_MS = 20_000


class UnreachableError(UserError):
    """A command stops at this; a running worker waits and tries again."""


@dataclass(frozen=True)
class Connection:
    # Addresses as host:port, separated by commas. A kafka:// in front is allowed.
    broker: str
    client_id: str = "grounded-decision"
    tls: Tls | None = None
    sasl: Sasl | None = None

    def client_options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": [
                address.strip().removeprefix("kafka://") for address in self.broker.split(",")
            ],
            "client_id": self.client_id,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            "metadata_max_age_ms": 30_000,
            **client_security(self.tls, self.sasl),
        }

    def consumer(self, **options: Any) -> AIOKafkaConsumer:
        safe = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
        }
        return AIOKafkaConsumer(**self.client_options() | safe | options)

    def producer(self, **options: Any) -> AIOKafkaProducer:
        return AIOKafkaProducer(**self.client_options() | {"acks": "all"} | options)

    def admin(self) -> AIOKafkaAdminClient:
        return AIOKafkaAdminClient(**self.client_options())

    async def start(self, client: Any) -> Any:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await client.start()
        except BaseException as error:
            await _close(client)
            if isinstance(error, KafkaConnectionError | TimeoutError):
                raise UnreachableError(
                    f"No Kafka broker answers at {self.broker}. "
                    "Check --broker, and that the broker is up."
                ) from None
            raise
        return client

    @asynccontextmanager
    async def open(self, client: Any) -> AsyncIterator[Any]:
        await self.start(client)
        try:
            yield client
        finally:
            await _close(client)


async def _close(client: Any) -> None:
    stopping = client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop()
    # aiokafka waits without end for a broker that is gone, and can raise its own cancellation.
    await asyncio.wait([asyncio.ensure_future(stopping)], timeout=2)
