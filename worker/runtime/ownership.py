"""One assignment of partitions: fencing their last owners, then committing until it ends.

aiokafka's request for a transaction's offsets lacks the group's generation, so the broker would
take them from a worker that lost its partitions. Instead each committed offset names the
transactional id of its owner. A new owner fences that id and writes its own with a plain commit,
which the broker does check against the generation. One producer then serves all its partitions.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from worker.config import WorkerConfig
from worker.kafka.client.outbox import Batches
from worker.kafka.client.transactions import Transactor
from worker.kafka.client.writer import Writer
from worker.runtime.positions import Position, offsets_lost, stored_positions
from worker.runtime.processes import deadline

# A dead worker's open transaction blocks read_committed readers until it is fenced or this is up.
TRANSACTION_TIMEOUT_S = 10
_CLAIM_TIMEOUT_S = 20

CommitInGroup = Callable[[dict[TopicPartition, Any]], Awaitable[None]]


class Ownership:
    def __init__(self, config: WorkerConfig, group: str, commit_in_group: CommitInGroup) -> None:
        self._config, self._group, self._commit_in_group = config, group, commit_in_group
        self._owner = f"{group}.{uuid.uuid4().hex}" if config.exactly_once else None
        self._writer = (
            self._transactor(self._owner) if self._owner else Writer(config.connection.client())
        )
        self.committed: dict[TopicPartition, Position] = {}

    async def claim(self, partitions: set[TopicPartition], admin: AIOKafkaAdminClient) -> None:
        """Raises CommitFailedError if the group has moved on, and then nothing may be written."""
        async with deadline(_CLAIM_TIMEOUT_S, "taking over partitions"):
            stored = await stored_positions(admin, self._group, partitions)
            owners = {note.owner for _, note in stored.values() if note.owner}
            await asyncio.gather(self._writer.start(), *map(self._fence, owners))
            # Fencing has finished or aborted their last transactions, so these offsets are final.
            stored = await stored_positions(admin, self._group, partitions)
            await self._refuse_lost_offsets(partitions - stored.keys(), admin)
            positions = dict.fromkeys(partitions, Position(0))
            positions |= {tp: Position(at, note.checkpoint) for tp, (at, note) in stored.items()}
            await self._commit_in_group(self._offsets(positions))
        self.committed = positions

    async def commit(self, batches: Batches, positions: Mapping[TopicPartition, Position]) -> None:
        """Publishes the records and the input offsets together. Any failure ends the process."""
        moved = {tp: at for tp, at in positions.items() if at != self.committed[tp]}
        if not isinstance(self._writer, Transactor):
            await self._writer.write(batches)
            if moved:
                await self._commit_in_group(self._offsets(moved))
        elif batches or moved:
            await self._writer.commit(batches, self._group, self._offsets(moved))
        self.committed.update(moved)

    async def close(self) -> None:
        await asyncio.wait([asyncio.create_task(self._writer.stop())], timeout=2)

    async def abort(self) -> None:
        """Frees readers at once after a failure. If it cannot, the next owner's fencing does."""
        if self._owner is not None:
            await self._fence(self._owner)

    async def _refuse_lost_offsets(
        self, without: set[TopicPartition], admin: AIOKafkaAdminClient
    ) -> None:
        """A partition with no offset is new, unless the first, which never is, has none either."""
        first = TopicPartition(self._config.names.evidence, 0)
        has_gap = any(partition.topic == first.topic for partition in without)
        if has_gap and not await stored_positions(admin, self._group, [first]):
            raise offsets_lost(self._config.names)

    async def _fence(self, owner: str) -> None:
        fencing = self._transactor(owner)
        try:
            await fencing.start()
        finally:
            await fencing.stop()

    def _offsets(self, positions: Mapping[TopicPartition, Position]) -> dict[TopicPartition, Any]:
        return {partition: at.stored(self._owner) for partition, at in positions.items()}

    def _transactor(self, owner: str) -> Transactor:
        return Transactor(self._config.connection.client(), owner, TRANSACTION_TIMEOUT_S)
