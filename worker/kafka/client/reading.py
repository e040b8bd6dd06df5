"""Reading a stretch of a topic outside any consumer group."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaTimeoutError, OffsetOutOfRangeError
from aiokafka.structs import OffsetAndMetadata

from grounded_decision.errors import UserError
from worker.kafka.client.connection import Connection
from worker.kafka.client.private_aiokafka import refresh_metadata

_PATIENCE_S = 30
_COORDINATOR_MOVING = (
    errors.CoordinatorLoadInProgressError,
    errors.CoordinatorNotAvailableError,
    errors.NotCoordinatorError,
)


def partitions_of(consumer: AIOKafkaConsumer, topic: str) -> list[TopicPartition]:
    """As of the last refresh of the metadata."""
    numbers = consumer.partitions_for_topic(topic)
    if not numbers:
        raise UserError(
            f"The topic {topic} does not exist, or you may not describe it. "
            "Check --app and --broker; `run` creates the topics."
        )
    return [TopicPartition(topic, number) for number in sorted(numbers)]


async def committed_offsets(
    admin: AIOKafkaAdminClient, group: str, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    """One for each partition, with -1 where the group has none."""
    for _ in range(_PATIENCE_S * 4):
        # A coordinator that is still loading answers with no partitions, which aiokafka passes
        # on in silence. Taking that for "no offsets" would decide everything a second time.
        with suppress(*_COORDINATOR_MOVING):
            found = await admin.list_consumer_group_offsets(group, partitions=[*partitions])
            if len(found) == len(partitions):
                return dict(found)
        await asyncio.sleep(0.25)
    raise KafkaTimeoutError(f"the offsets of the group {group} cannot be read")


async def read_topic(
    connection: Connection, topic: str, *, since_ms: int | None = None, last: int | None = None
) -> AsyncGenerator[Any, None]:
    """The committed records that a topic holds now: all, those since a time, or the last few."""
    async with connection.open(connection.consumer(fetch_max_wait_ms=50)) as consumer:
        await refresh_metadata(consumer)
        partitions = partitions_of(consumer, topic)
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        if since_ms is not None:
            found = await consumer.offsets_for_times(dict.fromkeys(partitions, max(since_ms, 0)))
            starts = {tp: found[tp].offset if found[tp] else ends[tp] for tp in partitions}
        if last is not None:
            starts = {tp: max(starts[tp], ends[tp] - last) for tp in partitions}
        consumer.assign(partitions)
        for partition, start in starts.items():
            consumer.seek(partition, start)
        async for record in _read_until(consumer, ends):
            yield record


async def _read_until(
    consumer: AIOKafkaConsumer, ends: Mapping[TopicPartition, int]
) -> AsyncIterator[Any]:
    loop = asyncio.get_running_loop()
    before: dict[TopicPartition, int] = {}
    deadline = 0.0
    while True:
        # Markers and aborted records leave gaps, so the position tells the end and no record does.
        positions = {tp: await consumer.position(tp) for tp in ends}
        done = [tp for tp, position in positions.items() if position >= ends[tp]]
        if len(done) == len(ends):
            return
        if positions != before:
            before, deadline = positions, loop.time() + _PATIENCE_S
        elif loop.time() > deadline:
            raise KafkaTimeoutError(f"no records came for {_PATIENCE_S} s")
        consumer.pause(*done)
        try:
            fetched = await consumer.getmany(timeout_ms=50)
        except OffsetOutOfRangeError as error:
            # Retention overtook the reader; what is left is what the topic holds.
            await consumer.seek_to_beginning(*error.args[0])
            continue
        for partition, records in fetched.items():
            for record in records:
                if record.offset < ends[partition]:
                    yield record
