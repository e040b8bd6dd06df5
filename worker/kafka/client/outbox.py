"""The records of one transaction, and their packing into Kafka's batches."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat, zip_longest
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer, errors

from grounded_decision.errors import UserError
from worker.kafka.client.packing import Column, Headers, pack_records
from worker.kafka.client.private_aiokafka import PackedBatch

# Under the default max.message.bytes. A topic's own limit is used where it is lower.
MAX_BATCH_BYTES = 1_000_000
_BATCH_OVERHEAD, _RECORD_OVERHEAD = 100, 24
_REFUSALS = (
    errors.CorruptRecordException,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
    errors.UnsupportedForMessageFormatError,
)


@dataclass(slots=True)
class _Queue:
    keys: list[Any]
    values: list[Any]
    # None while no record has any.
    headers: list[Headers] | None = None


class Outbox:
    def __init__(self) -> None:
        self._queues: dict[tuple[str, int], _Queue] = {}

    def __bool__(self) -> bool:
        return bool(self._queues)

    def extend(
        self,
        topic: str,
        partition: int,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None = None,
    ) -> None:
        if values:
            queue = self._queues.setdefault((topic, partition), _Queue([], []))
            if headers or queue.headers:
                queue.headers = queue.headers or [[]] * len(queue.values)
                queue.headers += headers or [[]] * len(values)
            queue.keys += keys
            queue.values += values

    def add(
        self,
        topic: str,
        partition: int,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers | None = None,
    ) -> None:
        self.extend(topic, partition, [key], [value], [headers] if headers else None)

    async def enqueue(
        self, producer: AIOKafkaProducer, size_limits: Mapping[str, int]
    ) -> list[tuple[str, asyncio.Future[Any]]]:
        """Hands every record to the producer. Await the result with `delivered`."""
        batches = [
            zip(repeat(place), _pack(producer, queue, size_limits.get(place[0], MAX_BATCH_BYTES)))
            for place, queue in self._queues.items()
        ]
        sends = []
        # A partition takes one batch at a time, so go round the partitions.
        for turn in zip_longest(*batches):
            for (topic, partition), batch in filter(None, turn):
                sends.append((topic, await producer.send_batch(batch, topic, partition=partition)))
        return sends


async def delivered(sends: list[tuple[str, asyncio.Future[Any]]]) -> None:
    """Raises if any send failed, which committing a transaction would not."""
    for topic, send in sends:
        try:
            await send
        except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
            raise UserError(
                f"The broker refused a record for {topic} as too large, so nothing was committed. "
                f"Raise that topic's max.message.bytes (the default is 1048588) and start again."
            ) from None
        except _REFUSALS as error:
            raise UserError(
                f"The broker refused a record for {topic} with {type(error).__name__}, so nothing "
                "was committed. Check that topic's settings and this machine's clock."
            ) from None


def _pack(producer: AIOKafkaProducer, queue: _Queue, limit: int) -> Iterator[PackedBatch]:
    keys, values = Column.of(queue.keys), Column.of(queue.values)
    headers = Column.of_headers(queue.headers, len(queue.values))
    sizes = keys.lengths + values.lengths + headers.lengths + _RECORD_OVERHEAD
    totals = np.concatenate([[0], np.cumsum(sizes)])
    room = min(limit, MAX_BATCH_BYTES) - _BATCH_OVERHEAD
    start, timestamp = 0, time.time_ns() // 1_000_000
    while start < len(sizes):
        stop = max(start + 1, int(totals.searchsorted(totals[start] + room, "right")) - 1)
        records = pack_records(keys[start:stop], values[start:stop], headers[start:stop])
        yield PackedBatch(producer, records, stop - start, timestamp)
        start = stop
