"""One assignment of partitions: fencing their last owners, then committing until it ends.

aiokafka commits a transaction's offsets without the group's generation, so the broker would take
them from a worker that lost its partitions. Instead each committed offset names the transactional
id of its owner. A new owner fences that id and writes its own with a plain commit, which the
broker does check against the generation. One producer can then serve all of a worker's partitions.
"""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import IllegalOperation
from aiokafka.structs import OffsetAndMetadata

from grounded_decision.errors import NewerFormatError
from grounded_decision.loop.records.codec import FORMAT
from grounded_decision.loop.records.join_state import Checkpoint
from worker.config import WorkerConfig
from worker.kafka.client.outbox import BUILDER_BYTES, Outbox, delivered
from worker.kafka.client.reading import committed_offsets
from worker.runtime.processes import RestartNeeded

# A dead worker's open transaction blocks read_committed readers until it is fenced or this is up.
TRANSACTION_TIMEOUT_MS = 10_000

WithConsumer = Callable[[Callable[[AIOKafkaConsumer], Awaitable[Any]]], Awaitable[Any]]


class Note(msgspec.Struct, omit_defaults=True):
    """The metadata of a committed offset."""

    format: int
    owner: str | None = None
    checkpoint: Checkpoint | None = None

    @staticmethod
    def read(metadata: str | None) -> "Note":
        try:
            note = msgspec.json.decode(metadata or "", type=Note)
        except msgspec.DecodeError:
            # An operator's tool reset the offset.
            return Note(FORMAT)
        if note.format > FORMAT:
            raise NewerFormatError(
                f"The committed offsets have format {note.format}, and this release reads "
                f"{FORMAT}. Upgrade this worker."
            )
        return note


@dataclass(frozen=True, slots=True)
class Position:
    offset: int
    checkpoint: Checkpoint | None = None


class Tenure:
    def __init__(self, config: WorkerConfig, group: str, with_consumer: WithConsumer) -> None:
        self._config, self._group, self._with_consumer = config, group, with_consumer
        self._owner = f"{group}.{uuid.uuid4().hex}" if config.exactly_once else None
        self._producer: AIOKafkaProducer = self._new_producer(self._owner)
        self.committed: dict[TopicPartition, Position] = {}

    async def claim(self, partitions: set[TopicPartition], admin: AIOKafkaAdminClient) -> None:
        """Raises CommitFailedError if the group has moved on, and then nothing may be written."""

        async def stored() -> dict[TopicPartition, tuple[int, Note]]:
            found = await committed_offsets(admin, self._group, partitions)
            # A partition without an offset was added after set-up, so all of it is new.
            return {tp: (max(at.offset, 0), Note.read(at.metadata)) for tp, at in found.items()}

        owners = {note.owner for _, note in (await stored()).values() if note.owner}
        await asyncio.gather(self._producer.start(), *map(self._fence, owners))
        # Fencing has finished or aborted their last transactions, so these offsets are final.
        positions = {
            tp: Position(at, note.checkpoint) for tp, (at, note) in (await stored()).items()
        }
        await self._commit_in_group(positions)
        self.committed = positions

    async def commit(self, outbox: Outbox, positions: Mapping[TopicPartition, Position]) -> None:
        """Publishes the records and the input offsets together. Any failure ends the process."""
        moved = {tp: at for tp, at in positions.items() if at != self.committed[tp]}
        if not (outbox or moved):
            return
        if self._owner is None:
            await delivered(await outbox.enqueue(self._producer, self._config.size_limits))
            if moved:
                await self._commit_in_group(moved)
        else:
            try:
                await self._transact(outbox, moved)
            except (IllegalOperation, AssertionError) as error:
                # How aiokafka tells of a fatal error that it met in the background.
                raise RestartNeeded("the transaction failed, most likely by fencing") from error
        self.committed.update(moved)

    async def close(self) -> None:
        await asyncio.wait([asyncio.create_task(self._producer.stop())], timeout=2)

    async def abort(self) -> None:
        """Frees readers at once after a failure. If it cannot, the next owner's fencing does."""
        if self._owner is not None:
            await self._fence(self._owner)

    async def _transact(self, outbox: Outbox, moved: Mapping[TopicPartition, Position]) -> None:
        producer, deadline = self._producer, time.monotonic() + TRANSACTION_TIMEOUT_MS / 1000
        await producer.begin_transaction()
        # In turn: the broker refuses records while it is adding the offsets to their transaction.
        await delivered(await outbox.enqueue(producer, self._config.size_limits))
        if moved:
            await producer.send_offsets_to_transaction(self._offsets(moved), self._group)
        if time.monotonic() > deadline:
            # A hold may have been ordered since these decisions were made.
            raise RestartNeeded("a transaction took too long, and its batch is done again")
        await producer.commit_transaction()

    async def _fence(self, owner: str) -> None:
        async with self._new_producer(owner):
            pass

    async def _commit_in_group(self, positions: Mapping[TopicPartition, Position]) -> None:
        offsets = self._offsets(positions)
        await self._with_consumer(lambda consumer: consumer.commit(offsets))

    def _offsets(self, positions: Mapping[TopicPartition, Position]) -> dict[TopicPartition, Any]:
        return {
            partition: OffsetAndMetadata(
                at.offset, msgspec.json.encode(Note(FORMAT, self._owner, at.checkpoint)).decode()
            )
            for partition, at in positions.items()
        }

    def _new_producer(self, transactional_id: str | None) -> AIOKafkaProducer:
        return self._config.connection.producer(
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
            enable_idempotence=True,
            max_batch_size=BUILDER_BYTES,
            retry_backoff_ms=20,
        )
