"""How to reach the cluster. Every client is made here."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from grounded_decision.errors import UserError
from worker.kafka.client.failures import UnreachableError, explain_connecting
from worker.kafka.client.security import Sasl, Tls, client_security
from worker.kafka.client.sockets import HANDSHAKE_TIMEOUT_S, Socket

__all__ = ["Address", "Connection", "UnreachableError"]

CONNECT_TIMEOUT_S = 8
REQUEST_TIMEOUT_MS = 20_000
_LOOK_AT_LOGINS_EVERY_S = 3
# A broker that has just started can refuse a good login once.
_REFUSALS_TO_STOP = 3
_ADDRESS = re.compile(
    r"(?:\[([0-9A-Fa-f:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::([0-9]{1,5}))?", re.ASCII
)
_reached: set["Connection"] = set()


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Connection:
    # Addresses as host:port, separated by commas. A kafka:// in front is allowed.
    broker: str
    client_id: str = "grounded-decision"
    tls: Tls | None = None
    sasl: Sasl | None = None
    # For a broker that sits out a fetch's whole wait, where Kafka answers when a record comes.
    longest_poll_ms: int | None = None

    @property
    def addresses(self) -> list[Address]:
        if "@" in self.broker:
            raise UserError("--broker must not hold a user or password. Use the --sasl options.")
        typed = self.broker.replace(",", " ").split() or [self.broker]
        return [_address(text.removeprefix("kafka://").removesuffix("/")) for text in typed]

    def client_options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": list(map(str, self.addresses)),
            "metadata_max_age_ms": 30_000,
            **self._socket_options(),
        }

    def consumer(self, kind: type[AIOKafkaConsumer] = AIOKafkaConsumer, **options: Any) -> Any:
        safe = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
        }
        return kind(**self.client_options() | safe | options)

    def producer(self, **options: Any) -> AIOKafkaProducer:
        return AIOKafkaProducer(**self.client_options() | {"acks": "all"} | options)

    def client(self) -> AIOKafkaClient:
        return AIOKafkaClient(**self.client_options())

    def admin(self) -> AIOKafkaAdminClient:
        return AIOKafkaAdminClient(**self.client_options())

    async def start(self, client: Any) -> Any:
        try:
            if self not in _reached:
                await self.reach()
            # aiokafka tries the addresses in turn.
            patience_s = CONNECT_TIMEOUT_S + HANDSHAKE_TIMEOUT_S * (len(self.addresses) - 1)
            async with asyncio.timeout(patience_s):
                await client.start()
        except BaseException as error:
            await _close(client)
            if isinstance(error, KafkaConnectionError | TimeoutError):
                await self.reach()
                raise UnreachableError(
                    f"The cluster at {self.broker} answers, but is not ready. Try again."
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

    async def reach(self) -> Address:
        """A broker that takes this login. Raises with the cause if there is none."""
        given, advertised = await self._first_to_answer(self.addresses)
        if advertised and given not in advertised:
            try:
                given, _ = await self._first_to_answer(advertised)
            except UserError as error:
                raise type(error)(
                    f"{given} answers, but sends its clients on to the cluster's "
                    f"advertised.listeners, and that fails. {error}"
                ) from None
        _reached.add(self)
        return given

    async def brokers(self, address: Address) -> list[Address]:
        """The cluster's advertised addresses, as this one tells them."""
        async with self.socket(address) as socket:
            metadata = await asyncio.wait_for(socket.send(MetadataRequest([])), HANDSHAKE_TIMEOUT_S)
        return [Address(host, port) for _, host, port, *_ in metadata.brokers]

    @asynccontextmanager
    async def socket(self, address: Address) -> AsyncIterator[Socket]:
        """One connection, for requests that aiokafka's clients do not offer."""
        socket, greeted = Socket(address.host, address.port, **self._socket_options()), False
        try:
            await socket.connect()
            greeted = True
            yield socket
        except (OSError, KafkaError) as error:
            raise explain_connecting(error, str(address), self.tls, self.sasl, greeted) from None
        finally:
            socket.close()

    async def watch_logins(self) -> NoReturn:
        """Raises once the login is refused for good, which aiokafka would retry for ever."""
        seen, refusals = Socket.failures, 0
        while True:
            await asyncio.sleep(_LOOK_AT_LOGINS_EVERY_S)
            if Socket.failures == seen and not refusals:
                continue
            try:
                with suppress(UnreachableError):
                    await self.reach()
                refusals = 0
            except UserError:
                if (refusals := refusals + 1) == _REFUSALS_TO_STOP:
                    raise
            seen = Socket.failures

    async def _first_to_answer(self, addresses: Iterable[Address]) -> tuple[Address, list[Address]]:
        async def ask(address: Address) -> tuple[Address, list[Address]] | UserError:
            try:
                return address, await self.brokers(address)
            except UserError as error:
                return error

        asking, failures = [asyncio.create_task(ask(address)) for address in addresses], []
        try:
            for done in asyncio.as_completed(asking):
                if not isinstance(answer := await done, UserError):
                    return answer
                failures.append(answer)
        finally:
            for task in asking:
                task.cancel()
        # A refusal says more than a silence.
        raise min(failures, key=lambda failure: isinstance(failure, UnreachableError))

    def _socket_options(self) -> dict[str, Any]:
        return {
            "client_id": self.client_id,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            **client_security(self.tls, self.sasl),
        }


def _address(text: str) -> Address:
    if "://" in text:
        raise UserError(
            f"--broker has {text!r}. Write host:port alone; --tls and --sasl-mechanism choose the "
            "protocol."
        )
    match = _ADDRESS.fullmatch(text)
    if match is None or not 0 < (port := int(match[3] or 9092)) < 2**16:
        raise UserError(f"--broker has {text!r}, which is no address like kafka.example.com:9092.")
    return Address(match[1] or match[2], port)


async def _close(client: Any) -> None:
    stopping = client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop()
    # aiokafka waits without end for a broker that is gone, and can raise its own cancellation.
    await asyncio.wait([asyncio.ensure_future(stopping)], timeout=2)
