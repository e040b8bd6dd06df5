"""The cut-offs topic: the monitor writes its one key, and deciders follow the newest value."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from grounded_decision.loop.records.cutoffs import CUTOFFS, Cutoffs
from worker.kafka.client.connection import Connection
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.kafka.client.reader import Reader, UnreadableError, open_reader
from worker.topics.junk import without_junk

KEY = b"cutoffs"
# The monitor repeats them this often, and after six such intervals they count as old.
REPEAT_EVERY_MS = 10_000
_OLD_AFTER_MS = 6 * REPEAT_EVERY_MS
# The last few offsets can be markers, or of a transaction that failed.
_LOOK_BACK = 20
_POLL_MS = 4000


class CutoffsFollower:
    def __init__(self, topic: str, reader: Reader) -> None:
        self._partition, self._reader = TopicPartition(topic, 0), reader
        self._position = 0
        self._newest: Cutoffs | None = None

    def in_force(self, now_ms: int) -> Cutoffs | None:
        newest = self._newest
        is_old = newest is not None and now_ms - newest.at_ms > _OLD_AFTER_MS
        return newest.within_the_params() if newest and is_old else newest

    async def find_newest(self) -> None:
        """However long the topic is, this mostly reads only its end."""
        partition, consumer = self._partition, self._reader.consumer
        await refresh_metadata(consumer, [partition.topic])
        first = (await consumer.beginning_offsets([partition]))[partition]
        end = (await consumer.end_offsets([partition]))[partition]
        for self._position in dict.fromkeys((max(end - _LOOK_BACK, first), first)):
            while self._position < end and not await self._read():
                pass
            if self._newest is not None:
                return

    async def follow(self) -> None:
        while True:
            try:
                await self._read()
            except OffsetOutOfRangeError:
                await asyncio.sleep(1)
                await self.find_newest()

    async def _read(self) -> bool:
        """Returns whether all that is committed has been read."""
        partition = self._partition
        try:
            batch = await self._reader.read({partition: self._position}, _POLL_MS / 1000)
        except UnreadableError as error:
            self._position = error.next_offset
            return False
        for _, cutoffs in without_junk(CUTOFFS, batch.records.get(partition, ()), partition.topic):
            self._newest = cutoffs
        self._position = batch.ends[partition]
        return batch.is_all


@asynccontextmanager
async def open_cutoffs(connection: Connection, topic: str) -> AsyncIterator[CutoffsFollower]:
    """Gives the follower once it has the newest value, so that no decision is made without it."""
    async with open_reader(connection, _POLL_MS) as reader:
        follower = CutoffsFollower(topic, reader)
        await follower.find_newest()
        yield follower
