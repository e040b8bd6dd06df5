"""aiokafka's private names, but for those in sockets.py. pyproject.toml bounds its version."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import count, repeat

from aiokafka import AIOKafkaClient, AIOKafkaConsumer
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder

Headers = list[tuple[str, bytes]]


def speed_up_this_process() -> None:
    # The last transaction's markers take the broker a few ms, and aiokafka would wait 20.
    sender.BACKOFF_OVERRIDE = 0.002


class GroupMember(AIOKafkaConsumer):  # type: ignore[misc]
    """A consumer that only takes part in its group. Records come through a Reader."""

    async def start(self) -> None:
        await super().start()
        # The fetcher's task must have begun, or it would pass its cancellation on.
        await asyncio.sleep(0)
        await self._fetcher.close()

    async def raise_any_error(self) -> None:
        """After an error, the member does nothing more until someone has taken it."""
        self._coordinator.check_errors()


def client_of(consumer: AIOKafkaConsumer) -> AIOKafkaClient:
    return consumer._client


async def refresh_metadata(consumer: AIOKafkaConsumer, only: list[str] | None = None) -> None:
    """Of all topics, which makes none appear, or from now on `only` of these."""
    if only:
        consumer._client.set_topics(only)
    await consumer._client.force_metadata_update()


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
