"""One assignment of partitions: fencing their last owners, then committing until it ends.

aiokafka commits a transaction's offsets without the group's generation, so the broker would take
them from a worker that lost its partitions. Instead each committed offset names the transactional
id of its owner. A new owner fences that id and writes its own with a plain commit, which the
broker does check against the generation. One producer can then serve all of a worker's partitions.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import IllegalOperation

from worker.config import WorkerConfig
from worker.kafka.client.outbox import Outbox, delivered
from worker.runtime.positions import Position, offsets_lost, stored_positions
from worker.runtime.processes import RestartNeeded, deadline

# A dead worker's open transaction blocks read_committed readers until it is fenced or this is up.
TRANSACTION_TIMEOUT_S = 10
_CLAIM_TIMEOUT_S = 20

CommitInGroup = Callable[[dict[TopicPartition, Any]], Awaitable[None]]


class Ownership:
    def __init__(self, config: WorkerConfig, group: str, commit_in_group: CommitInGroup) -> None:
        self._config, self._group, self._commit_in_group = config, group, commit_in_group
        self._owner = f"{group}.{uuid.uuid4().hex}" if config.exactly_once else None
        self._producer: AIOKafkaProducer = self._new_producer(self._owner)
        self.committed: dict[TopicPartition, Position] = {}

    async def claim(self, partitions: set[TopicPartition], admin: AIOKafkaAdminClient) -> None:
        """Raises CommitFailedError if the group has moved on, and then nothing may be written."""
        async with deadline(_CLAIM_TIMEOUT_S, "taking over partitions"):
            stored = await stored_positions(admin, self._group, partitions)
            owners = {note.owner for _, note in stored.values() if note.owner}
            await asyncio.gather(self._producer.start(), *map(self._fence, owners))
            # Fencing has finished or aborted their last transactions, so these offsets are final.
            stored = await stored_positions(admin, self._group, partitions)
            await self._refuse_lost_offsets(partitions - stored.keys(), admin)
            positions = dict.fromkeys(partitions, Position(0))
            positions |= {tp: Position(at, note.checkpoint) for tp, (at, note) in stored.items()}
            await self._commit_in_group(self._offsets(positions))
        self.committed = positions

    async def commit(self, outbox: Outbox, positions: Mapping[TopicPartition, Position]) -> None:
        """Publishes the records and the input offsets together. Any failure ends the process."""
        moved = {tp: at for tp, at in positions.items() if at != self.committed[tp]}
        if not (outbox or moved):
            return
        # Later than that, a hold may have been ordered since these decisions were made.
        async with deadline(TRANSACTION_TIMEOUT_S, "a commit"):
            if self._owner is None:
                await delivered(await outbox.enqueue(self._producer, self._config.size_limits))
                if moved:
                    await self._commit_in_group(self._offsets(moved))
            else:
                await self._transact(outbox, moved)
        self.committed.update(moved)

    async def close(self) -> None:
        await asyncio.wait([asyncio.create_task(self._producer.stop())], timeout=2)

    async def abort(self) -> None:
        """Frees readers at once after a failure. If it cannot, the next owner's fencing does."""
        if self._owner is not None:
            await self._fence(self._owner)

    async def _transact(self, outbox: Outbox, moved: Mapping[TopicPartition, Position]) -> None:
        producer = self._producer
        try:
            await producer.begin_transaction()
            # In turn: the broker refuses records while it is adding offsets to their transaction.
            await delivered(await outbox.enqueue(producer, self._config.size_limits))
            if moved:
                await producer.send_offsets_to_transaction(self._offsets(moved), self._group)
            await producer.commit_transaction()
        except (IllegalOperation, AssertionError) as error:
            # How aiokafka tells of a fatal error that it met in the background.
            raise RestartNeeded("the transaction failed, most likely by fencing") from error

    async def _refuse_lost_offsets(
        self, without: set[TopicPartition], admin: AIOKafkaAdminClient
    ) -> None:
        """A partition with no offset is new, unless the first, which never is, has none either."""
        first = TopicPartition(self._config.names.evidence, 0)
        has_gap = any(partition.topic == first.topic for partition in without)
        if has_gap and not await stored_positions(admin, self._group, [first]):
            raise offsets_lost(self._config.names)

    async def _fence(self, owner: str) -> None:
        async with self._new_producer(owner):
            pass

    def _offsets(self, positions: Mapping[TopicPartition, Position]) -> dict[TopicPartition, Any]:
        return {partition: at.stored(self._owner) for partition, at in positions.items()}

    def _new_producer(self, transactional_id: str | None) -> AIOKafkaProducer:
        return self._config.connection.producer(
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_TIMEOUT_S * 1000,
            enable_idempotence=True,
            retry_backoff_ms=20,
        )
