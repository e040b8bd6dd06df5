"""The control log on Kafka: one partition, read from its start by every process."""

import asyncio
import getpass
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaTimeoutError, OffsetOutOfRangeError

from grounded_decision.errors import UserError
from grounded_decision.loop.control import fold
from grounded_decision.loop.control.changes import changed_options
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import AnyRecord, Publish, encode_record
from grounded_decision.policy.models import describe_model
from grounded_decision.policy.policy import Policy
from worker.kafka.client.connection import Connection
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.kafka.client.reader import Reader, UnreadableError, open_reader
from worker.kafka.client.reading import partitions_of
from worker.topics.names import Names

_PATIENCE_S = 30
_POLL_MS = 4000
_LOST = "Restore the topic, or start afresh under a new --app."
log = logging.getLogger(__name__)


def this_operator() -> str:
    """For the audit trail. Who may write at all is for Kafka's ACLs to say."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return f"{user}@{socket.gethostname()}"


def publish_record(policy: Policy, *, at_ms: int, by: str, only_if_new: bool = False) -> Publish:
    params = msgspec.Raw(msgspec.json.format(policy.to_json(), indent=-1))
    return Publish(at_ms=at_ms, by=by, params=params, only_if_new=only_if_new)


def versions_in_force(state: ControlState) -> dict[str, str]:
    """By model."""
    return {model: policy.fingerprint for model, policy in state.in_force.items()}


def versions_in_words(by_model: Mapping[str, str]) -> str:
    otherwise = " for every other case" * (len(by_model) > 1)
    return ", ".join(
        version + (f" for {describe_model(model)}" if model else otherwise)
        for model, version in sorted(by_model.items(), key=lambda pair: not pair[0])
    )


class ControlLog:
    """Keeps `state` up to date in the background. Make one with `open_control_log`."""

    def __init__(
        self,
        connection: Connection,
        topic: str,
        reader: Reader,
        asker: AIOKafkaConsumer,
    ) -> None:
        self.state = ControlState()
        self.partition = TopicPartition(topic, 0)
        # For offset look-ups, which the reader's connection would queue behind its long poll.
        self.asker = asker
        self.logs_changes = False
        self._connection = connection
        self._writer: AIOKafkaProducer | None = None
        # All before this offset is in `state`. Markers and aborted records leave gaps.
        self._position = 0
        self._moved = asyncio.Event()
        self._following = asyncio.create_task(self._follow(reader))
        self._following.add_done_callback(lambda _: self._moved.set())

    async def catch_up(self) -> None:
        ends = await self.asker.end_offsets([self.partition])
        await self.reach(ends[self.partition] - 1)

    async def reach(self, offset: int) -> None:
        while not self._following.done():
            if self._position > offset:
                return
            self._moved.clear()
            try:
                await asyncio.wait_for(self._moved.wait(), _PATIENCE_S)
            except TimeoutError:
                raise KafkaTimeoutError(f"{self.partition.topic} cannot be read") from None
        self._following.result()
        raise KafkaTimeoutError(f"the reader of {self.partition.topic} has stopped")

    async def append(self, record: AnyRecord) -> int:
        """Returns the record's offset once `state` has come that far."""
        if self._writer is None:
            # Idempotent, so that a retried rollback does not roll back twice.
            writer = self._connection.producer(enable_idempotence=True)
            self._writer = await self._connection.start(writer)
        sending = self._writer.send_and_wait(
            self.partition.topic, encode_record(record), partition=0
        )
        try:
            offset: int = (await asyncio.wait_for(sending, _PATIENCE_S)).offset
        except TimeoutError:
            raise KafkaTimeoutError(f"{self.partition.topic} did not confirm a write") from None
        await self.reach(offset)
        return offset

    async def close(self) -> None:
        self._following.cancel()
        if self._writer is not None:
            await asyncio.wait([asyncio.create_task(self._writer.stop())], timeout=2)

    async def _follow(self, reader: Reader) -> None:
        try:
            while True:
                batch = await reader.read({self.partition: self._position}, _PATIENCE_S)
                for record in batch.records.get(self.partition, ()):
                    self._apply(record)
                self._position = batch.ends[self.partition]
                self._moved.set()
        except UnreadableError as error:
            raise UserError(f"{error}. {_LOST}") from None
        except OffsetOutOfRangeError:
            raise UserError(
                f"Records are missing from {self.partition.topic}, which must keep all of them. "
                f"{_LOST}"
            ) from None

    def _apply(self, record: Any) -> None:
        before = self.state.options
        fold.apply(self.state, record.offset, record.value)
        changes = changed_options(before, self.state.options) if before else None
        if changes and self.logs_changes:
            log.info("Options changed at offset %d: %s.", record.offset, "; ".join(changes))


@asynccontextmanager
async def open_control_log(
    connection: Connection, topic: str, state: ControlState | None = None
) -> AsyncIterator[ControlLog]:
    """Gives the log once it has been read to its end."""
    async with (
        # Its ends include open transactions, behind which a hold may wait.
        connection.open(connection.consumer(isolation_level="read_uncommitted")) as asker,
        open_reader(connection, _POLL_MS) as reader,
    ):
        await refresh_metadata(asker)
        partitions_of(asker, topic)
        control = ControlLog(connection, topic, reader, asker)
        control.state = state or control.state
        try:
            await control.catch_up()
            control.logs_changes = True
            yield control
        finally:
            await control.close()


async def read_control(connection: Connection, names: Names) -> ControlState:
    async with open_control_log(connection, names.control) as control:
        return control.state
