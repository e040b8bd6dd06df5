"""The one reader of topics: committed records from given offsets on, a bounded batch at a time.

It asks only that a position advances, never that a record has a certain offset, so markers,
aborted records and compaction are all the same to it.
"""

import asyncio
import random
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from worker.kafka.client.batch import MOST_BYTES, Batch, SizeLimit
from worker.kafka.client.connection import Connection
from worker.kafka.client.private_aiokafka import client_of
from worker.kafka.client.records import Records
from worker.kafka.client.unpacking import Fetched, UnreadableBatchError

_READ_COMMITTED = 1
_RETRY_AFTER_S = 0.2
# One record batch must get through however slow the link is. Silence is noticed much sooner.
_FETCH_TIMEOUT_MS = 60_000


class UnreadableError(Exception):
    def __init__(self, partition: TopicPartition, cause: UnreadableBatchError) -> None:
        super().__init__(f"In {partition.topic} partition {partition.partition}, {cause}")
        self.partition, self.next_offset = partition, cause.next_offset


class Reader:
    """A fetch waits at the broker for `poll_ms`, and the consumer's own look-ups behind it."""

    def __init__(self, consumer: AIOKafkaConsumer, poll_ms: int) -> None:
        self.consumer, self._client, self._poll_ms = consumer, client_of(consumer), poll_ms
        self._fetch_limit = SizeLimit()
        # By broker, and under None the wait for partitions that have no leader.
        self._fetches: dict[int | None, asyncio.Task[None]] = {}
        self._ends: Mapping[TopicPartition, int] = {}
        self._start_at({})

    async def read(
        self, starts: Mapping[TopicPartition, int], wait_s: float, max_bytes: int = MOST_BYTES
    ) -> Batch:
        """Waits up to `wait_s` for a record. `max_bytes` is of decompressed records.

        Once all before it is read, it raises OffsetOutOfRangeError with the offsets that are not
        in the log, or UnreadableError.
        """
        if starts != self._ends:
            self._start_at(starts)
        deadline = time.monotonic() + wait_s
        while not self._unread:
            self._start_fetches(is_awaited=True)
            await asyncio.wait(
                self._fetches.values(),
                timeout=max(deadline - time.monotonic(), 0),
                return_when=asyncio.FIRST_COMPLETED,
            )
            if time.monotonic() >= deadline:
                break
        batch = self._take(starts, max_bytes)
        if sum(fetched.size for _, fetched in self._unread) < self._fetch_limit.bytes:
            self._start_fetches(is_awaited=False)
        return batch

    def close(self) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()

    def _start_at(self, starts: Mapping[TopicPartition, int]) -> None:
        self._fetch_from = dict(starts)
        self._fetches = {broker: task for broker, task in self._fetches.items() if not task.done()}
        self._unread: deque[tuple[TopicPartition, Fetched]] = deque()
        # Of the partitions whose last fetch was answered.
        self._stable_ends: dict[TopicPartition, int] = {}
        for topic in {partition.topic for partition in starts}:
            self._client.add_topic(topic)

    def _take(self, starts: Mapping[TopicPartition, int], max_bytes: int) -> Batch:
        batch, room = Batch(starts, dict(starts), max_bytes=max_bytes), max_bytes
        while self._unread and room > 0:
            partition, fetched = self._unread[0]
            records = batch.records.get(partition) or Records()
            room -= fetched.take(room, records)
            if records:
                batch.records[partition] = records
            batch.ends[partition] = fetched.position
            if fetched.error and batch.ends == starts:
                self._ends = {}
                raise UnreadableError(partition, fetched.error)
            if fetched.error:
                break
            if fetched.position >= fetched.end:
                self._unread.popleft()
        self._ends = dict(batch.ends)
        batch.is_all = bool(self._stable_ends) and all(
            batch.ends[partition] >= end for partition, end in self._stable_ends.items()
        )
        return batch

    def _start_fetches(self, is_awaited: bool) -> None:
        """Fetches ahead only under a backlog, where otherwise the next batch would just be old."""
        for broker, fetch in list(self._fetches.items()):
            if fetch.done():
                # An error waits until all before it has been read.
                if fetch.exception() and not is_awaited:
                    return
                self._fetches.pop(broker).result()
        if not (is_awaited or self._unread or self._is_behind(self._fetch_from)):
            return
        # From every broker, so that the backlog of one keeps no other's records waiting.
        by_broker = defaultdict(list)
        for partition in self._fetch_from:
            leader = self._client.cluster.leader_for_partition(partition)
            by_broker[None if leader == -1 else leader].append(partition)
        for broker, partitions in by_broker.items():
            if broker not in self._fetches:
                self._fetches[broker] = asyncio.create_task(self._fetch(broker, partitions))

    def _is_behind(self, partitions: Iterable[TopicPartition]) -> bool:
        return any(self._fetch_from[tp] < self._stable_ends.get(tp, 0) for tp in partitions)

    async def _fetch(self, broker: int | None, partitions: list[TopicPartition]) -> None:
        fetch_from, limit, began = self._fetch_from, self._fetch_limit, time.monotonic()
        asked = {tp: fetch_from[tp] for tp in partitions if tp in fetch_from}
        try:
            if broker is None:
                raise errors.LeaderNotAvailableError
            response = await self._client.send(broker, self._request(asked))
        except errors.KafkaError as error:
            if not error.retriable:
                raise
            response = None
        if fetch_from is not self._fetch_from:
            return
        answered = self._accept(response, asked) if response else set()
        took_s = time.monotonic() - began
        if self._is_behind(answered) or not answered:
            limit.adapt(took_s, was_limited=bool(answered))
        if unanswered := asked.keys() - answered:
            for partition in unanswered:
                self._stable_ends.pop(partition, None)
            self._client.force_metadata_update()
            await asyncio.sleep(0 if self._unread else _RETRY_AFTER_S)

    def _request(self, asked: dict[TopicPartition, int]) -> FetchRequest:
        limit, by_topic = self._fetch_limit.bytes, defaultdict(list)
        # The broker fills its answer in this order, so none may always come last.
        for partition in random.sample([*asked], len(asked)):
            by_topic[partition.topic].append((partition.partition, asked[partition], limit // 2))
        return FetchRequest(self._poll_ms, 1, limit, _READ_COMMITTED, [*by_topic.items()])

    def _accept(self, response: Any, asked: dict[TopicPartition, int]) -> set[TopicPartition]:
        """Returns the partitions that were answered without an error."""
        answered, out_of_range = set(), {}
        for topic, parts in response.topics:
            for number, code, _, stable_end, *rest, data in parts:
                partition, error = TopicPartition(topic, number), errors.for_code(code)
                if not code:
                    answered.add(partition)
                    self._stable_ends[partition] = stable_end
                    aborted = rest[-2 if response.API_VERSION >= 11 else -1] or ()
                    # After a change of leader, two brokers can answer for the same offset.
                    if data and asked[partition] == self._fetch_from[partition]:
                        fetched = Fetched(data, asked[partition], aborted)
                        self._unread.append((partition, fetched))
                        self._fetch_from[partition] = fetched.end
                elif error is errors.OffsetOutOfRangeError:
                    out_of_range[partition] = asked[partition]
                elif error is errors.TopicAuthorizationFailedError:
                    raise error(topic)
        if out_of_range:
            raise errors.OffsetOutOfRangeError(out_of_range)
        return answered


@asynccontextmanager
async def open_reader(connection: Connection, poll_ms: int) -> AsyncIterator[Reader]:
    consumer = connection.consumer(request_timeout_ms=_FETCH_TIMEOUT_MS)
    async with connection.open(consumer):
        reader = Reader(consumer, min(poll_ms, connection.longest_poll_ms or poll_ms))
        try:
            yield reader
        finally:
            reader.close()
