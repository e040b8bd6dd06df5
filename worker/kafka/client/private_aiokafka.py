"""aiokafka's private names, but for those in sockets.py. pyproject.toml bounds its version."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import count, repeat

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder

Headers = list[tuple[str, bytes]]


def speed_up_this_process() -> None:
    # The last transaction's markers take the broker a few ms, and aiokafka would wait 20.
    sender.BACKOFF_OVERRIDE = 0.002
    # A parsed record has all that we read, and a ConsumerRecord is slow to make.
    PartitionRecords._consumer_record = lambda self, tp, record: record
    # Its own __next__ is one more Python call around the same generator.
    PartitionRecords.__iter__ = lambda self: self._records_iterator


async def refresh_metadata(consumer: AIOKafkaConsumer, only: list[str] | None = None) -> None:
    """Of all topics, which makes none appear, or from now on `only` of these."""
    if only:
        consumer._client.set_topics(only)
    await consumer._client.force_metadata_update()


def position_if_known(consumer: AIOKafkaConsumer, partition: TopicPartition) -> int | None:
    """`consumer.position` would wait for committed offsets, which say nothing to us."""
    state = consumer._subscription.subscription.assignment.state_value(partition)
    return state.position if state is not None and state.has_valid_position else None


def fill_batch(
    batch: BatchBuilder,
    timestamp_ms: int,
    keys: Iterable[bytes | None],
    values: Sequence[bytes | None],
    headers: Iterable[Headers],
) -> None:
    """Appends records known to fit, without a Python call for each."""
    appended = map(batch._builder.append, count(), repeat(timestamp_ms), keys, values, headers)
    if deque(appended, maxlen=1)[0] is None:
        raise OverflowError("the records do not fit in one batch")
    batch._relative_offset = len(values)
