"""Looking up offsets, and reading a stretch of a topic outside any consumer group."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Collection, Iterable
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaTimeoutError, OffsetOutOfRangeError
from aiokafka.structs import OffsetAndMetadata

from grounded_decision.errors import UserError
from worker.kafka.client.connection import Connection
from worker.kafka.client.private_aiokafka import client_of, refresh_metadata
from worker.kafka.client.reader import Reader, UnreadableError, open_reader

_PATIENCE_S = 30
_COORDINATOR_MOVING = (
    errors.CoordinatorLoadInProgressError,
    errors.CoordinatorNotAvailableError,
    errors.NotCoordinatorError,
)
log = logging.getLogger(__name__)


def partitions_of(consumer: AIOKafkaConsumer, topic: str) -> list[TopicPartition]:
    """As of the last refresh of the metadata."""
    numbers = consumer.partitions_for_topic(topic)
    if not numbers:
        raise UserError(
            f"The topic {topic} does not exist, or you may not describe it. "
            "Check --app and --broker; `run` creates the topics."
        )
    return [TopicPartition(topic, number) for number in sorted(numbers)]


def with_a_leader(
    consumer: AIOKafkaConsumer, partitions: Iterable[TopicPartition]
) -> list[TopicPartition]:
    """One partition without a leader would fail a whole look-up of offsets."""
    leader_of = client_of(consumer).cluster.leader_for_partition
    return [partition for partition in partitions if leader_of(partition) not in (None, -1)]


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
    async with open_reader(connection, poll_ms=50) as reader:
        await refresh_metadata(consumer := reader.consumer)
        partitions = partitions_of(consumer, topic)
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        if since_ms is not None:
            found = await consumer.offsets_for_times(dict.fromkeys(partitions, max(since_ms, 0)))
            starts = {tp: found[tp].offset if found[tp] else ends[tp] for tp in partitions}
        if last is not None:
            starts = {tp: max(starts[tp], ends[tp] - last) for tp in partitions}
        async for _, record in read_between(reader, starts, ends):
            yield record


async def read_between(
    reader: Reader, starts: dict[TopicPartition, int], ends: dict[TopicPartition, int]
) -> AsyncGenerator[tuple[TopicPartition, Any], None]:
    deadline = time.monotonic() + _PATIENCE_S
    while starts := {tp: start for tp, start in starts.items() if start < ends[tp]}:
        try:
            batch = await reader.read(starts, wait_s=1)
        except OffsetOutOfRangeError as error:
            # Retention overtook the reader, or the log was cut; what is left is what it holds.
            oldest = await reader.consumer.beginning_offsets([*error.args[0]])
            starts |= {tp: at if at > starts[tp] else ends[tp] for tp, at in oldest.items()}
            continue
        except UnreadableError as error:
            log.warning("%s. It is skipped.", error)
            starts[error.partition] = error.next_offset
            continue
        for partition, records in batch.records.items():
            for record in records:
                if record.offset < ends[partition]:
                    yield partition, record
        if batch.ends != starts:
            starts, deadline = batch.ends, time.monotonic() + _PATIENCE_S
        elif time.monotonic() > deadline:
            raise KafkaTimeoutError(f"no records came for {_PATIENCE_S} s")
