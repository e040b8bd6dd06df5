"""Writes batches, each once and in order, over aiokafka's connections.

aiokafka's producer copies each batch many times over, and sends a commit's requests one by one.
"""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from typing import Any, TypeVar

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest
from aiokafka.protocol.types import Int16, Int32, String

from grounded_decision.errors import UserError
from worker.kafka.client.connection import REQUEST_TIMEOUT_MS
from worker.kafka.client.outbox import Batches
from worker.kafka.client.private_aiokafka import partitions_once_known
from worker.kafka.client.sockets import InBuffers

_ALL_REPLICAS, _SEQUENCES = -1, 2**31
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
_REFUSALS = (
    errors.CorruptRecordException,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
    errors.UnsupportedForMessageFormatError,
)
_TEXT = String()
_Item = TypeVar("_Item")
# A whole batch, in buffers.
_Sealed = list[bytes]


class Writer:
    """An idempotent producer. It tries again for as long as that can help, so bound its time."""

    transactional_id: str | None = None
    # Of a partition's batches. A broker takes any batch for a producer's first, so with more, one
    # could be written ahead of another that failed.
    _most_in_flight = 1

    def __init__(self, client: AIOKafkaClient) -> None:
        self._client, self._producer = client, (-1, -1)
        self._sequences: Counter[TopicPartition] = Counter()
        self._topics: set[str] = set()

    async def start(self) -> None:
        await self._client.bootstrap()
        answer = await self._get_producer_id()
        self._producer = answer.producer_id, answer.producer_epoch

    async def stop(self) -> None:
        await self._client.close()

    async def partition_count(self, topic: str) -> int:
        self._topics.add(topic)
        return len(await partitions_once_known(self._client, topic))

    async def write(self, batches: Batches) -> None:
        """Returns once all replicas have them. After an error, this writer is of no more use."""
        unconfirmed, pause = self._sealed(batches), pauses()
        for topic in {partition.topic for partition in unconfirmed} - self._topics:
            await self.partition_count(topic)
        while unconfirmed:
            by_leader: dict[int | None, list[TopicPartition]] = defaultdict(list)
            for partition in unconfirmed:
                by_leader[self._client.cluster.leader_for_partition(partition)].append(partition)
            sends = (self._send(*pair, unconfirmed) for pair in by_leader.items())
            if not all(await together(sends)):
                await self._client.force_metadata_update()
                await asyncio.sleep(next(pause))

    async def _get_producer_id(self) -> Any:
        for pause_s in pauses():
            try:
                request = InitProducerIdRequest(None, REQUEST_TIMEOUT_MS)
                answer = await self._client.send(self._client.get_random_node(), request)
                if answer.error_code:
                    raise errors.for_code(answer.error_code)()
                return answer
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(pause_s)

    def _sealed(self, batches: Batches) -> dict[TopicPartition, deque[_Sealed]]:
        """A retry must send the very same bytes."""
        sealed: dict[TopicPartition, deque[_Sealed]] = defaultdict(deque)
        now_ms = time.time_ns() // 1_000_000
        for partition, batch in batches:
            first = self._sequences[partition]
            self._sequences[partition] = (first + batch.records) % _SEQUENCES
            producer = (*self._producer, first)
            sealed[partition].append(batch.sealed(now_ms, bool(self.transactional_id), producer))
        return sealed

    async def _send(
        self,
        leader: int | None,
        partitions: list[TopicPartition],
        unconfirmed: dict[TopicPartition, deque[_Sealed]],
    ) -> bool:
        """Sends the next few batches of each, drops those confirmed, and says if all were."""
        if leader in (None, -1) or not await self._client.ready(leader):
            return False
        # A request has room for one batch of a partition.
        turns = zip_longest(*(unconfirmed[partition] for partition in partitions))
        requests = [
            _Produce(self.transactional_id, zip(partitions, turn, strict=True))
            for turn in islice(turns, self._most_in_flight)
        ]
        stuck = set()
        for answer in await together(self._answer(leader, request) for request in requests):
            if answer is None:
                return False
            for topic, parts in answer.topics:
                for number, code, *_ in parts:
                    # What follows a failed batch is refused as out of order, and goes again.
                    if (partition := TopicPartition(topic, number)) in stuck:
                        continue
                    if not _is_written(topic, errors.for_code(code)):
                        stuck.add(partition)
                    elif unconfirmed[partition].popleft() and not unconfirmed[partition]:
                        del unconfirmed[partition]
        return not stuck

    async def _answer(self, leader: int | None, request: ProduceRequest) -> Any:
        try:
            return await self._client.send(leader, request)
        except errors.KafkaError as error:
            if not error.retriable:
                raise
            return None


def pauses() -> Iterator[float]:
    """The first are short: mostly the wait is for the broker to finish the last transaction."""
    pause_s = 0.001
    while True:
        yield pause_s
        pause_s = min(pause_s * 1.3, 0.1)


async def together(works: Iterable[Any]) -> list[Any]:
    """As `gather`, without the cost of a task where there is nothing to wait for beside it."""
    first, *others = [*works] or [asyncio.sleep(0)]
    return await asyncio.gather(first, *others) if others else [await first]


def by_topic(items: Iterable[tuple[TopicPartition, _Item]]) -> list[tuple[str, list[_Item]]]:
    grouped = defaultdict(list)
    for partition, item in items:
        grouped[partition.topic].append(item)
    return list(grouped.items())


def _is_written(topic: str, error: type[errors.BrokerResponseError]) -> bool:
    """False if it is worth sending again."""
    if error in (errors.NoError, errors.DuplicateSequenceNumber):
        return True
    if error in _TOO_LARGE:
        raise UserError(
            f"The broker refused a record for {topic} as too large, so nothing was committed. "
            f"Raise that topic's max.message.bytes (the default is 1048588) and start again."
        )
    if error in _REFUSALS:
        raise UserError(
            f"The broker refused a record for {topic} with {error.__name__}, so nothing "
            "was committed. Check that topic's settings and this machine's clock."
        )
    if not error.retriable:
        raise error(topic)
    return False


class _Produce(InBuffers):
    """Versions 3 to 8 of the request are alike."""

    def __init__(
        self, transactional_id: str | None, batches: Iterable[tuple[TopicPartition, _Sealed | None]]
    ) -> None:
        self.request = ProduceRequest(transactional_id, _ALL_REPLICAS, REQUEST_TIMEOUT_MS, [])
        topics = by_topic((tp, (tp.partition, batch)) for tp, batch in batches if batch)
        start = _TEXT.encode(transactional_id) + Int16.encode(_ALL_REPLICAS)
        self.buffers = [start + Int32.encode(REQUEST_TIMEOUT_MS) + Int32.encode(len(topics))]
        for topic, parts in topics:
            self.buffers.append(_TEXT.encode(topic) + Int32.encode(len(parts)))
            for number, batch in parts:
                self.buffers += Int32.encode(number) + Int32.encode(sum(map(len, batch))), *batch
