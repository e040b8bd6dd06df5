"""aiokafka's private names, but for those in sockets.py. pyproject.toml bounds its version."""

import asyncio

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder

from worker.kafka.client.packing import pack_batch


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


class PackedBatch(BatchBuilder):  # type: ignore[misc]
    """Records from `pack_records`, as a closed batch that this producer can send."""

    def __init__(
        self, producer: AIOKafkaProducer, records: bytes, count: int, timestamp_ms: int
    ) -> None:
        self._records, self._relative_offset, self._timestamp_ms = records, count, timestamp_ms
        self._is_transactional = (
            getattr(producer._txn_manager, "transactional_id", None) is not None
        )
        self._producer_state, self._closed = (-1, -1, 0), True
        self._buffer: bytes | None = None

    def _set_producer_state(self, producer_id: int, epoch: int, base_sequence: int) -> None:
        self._producer_state = producer_id, epoch, base_sequence

    def _build(self) -> bytes:
        """A retry sends the very same bytes."""
        if self._buffer is None:
            self._buffer = pack_batch(
                self._records,
                self._relative_offset,
                self._timestamp_ms,
                self._is_transactional,
                self._producer_state,
            )
            del self._records
        return self._buffer
