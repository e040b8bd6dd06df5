"""Every use of Faust's private names. pyproject.toml bounds its version.

Faust spends four tasks on each message, so this transport makes one message of a whole fetch.
"""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, TypeVar

import faust
from aiokafka import AIOKafkaConsumer
from faust.transport.drivers import aiokafka as driver
from faust.transport.utils import DefaultSchedulingStrategy

_Result = TypeVar("_Result")
# Faust drops a message whose offset is below the last one it saw, so all carry the same.
_OFFSET = 2**62
_FAUSTS_LOG = logging.getLogger("faust.consumer")


class OneMessagePerFetch(DefaultSchedulingStrategy):
    def iterate(self, records: Mapping[Any, list[Any]]) -> Iterator[tuple[Any, Any]]:
        for partition, (batch,) in records.items():
            yield (
                partition,
                SimpleNamespace(
                    topic=partition.topic,
                    partition=partition.partition,
                    offset=_OFFSET,
                    timestamp=None,
                    timestamp_type=0,
                    headers=(),
                    key=None,
                    value=batch,
                    checksum=None,
                    serialized_key_size=1,
                    serialized_value_size=1,
                ),
            )


def feed_with_batches(
    app: faust.App,
    new_consumer: Callable[[], AIOKafkaConsumer],
    next_batch: Callable[[], Awaitable[object]],
) -> None:
    """Gives the app our own consumer, and makes each result of `next_batch` one message."""

    class Thread(driver.AIOKafkaConsumerThread):
        logger = _FAUSTS_LOG

        def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
            return new_consumer()

    class Consumer(driver.Consumer):
        logger = _FAUSTS_LOG

        def _new_consumer_thread(self) -> Thread:
            return Thread(self, loop=self.loop, beacon=self.beacon)

        async def _getmany(self, active_partitions: Any, timeout: float) -> Any:  # noqa: ASYNC109
            carrier = next(iter(active_partitions))
            return {carrier: [await next_batch()]}

        async def seek_to_committed(self) -> Mapping[Any, int]:
            """Each fetch names its own offsets."""
            return {}

        def highwater(self, tp: Any) -> int:
            return 0

        def verify_event_path(self, now: float, tp: Any) -> None:
            """Faust's watchdog goes by acknowledgements, which are not used."""

    class Transport(driver.Transport):
        pass

    Transport.Consumer = Consumer
    # Faust's folders are for its tables. Without them, decide runs on a read-only file system.
    app._create_directories = lambda: None  # type: ignore[method-assign]
    app.transport = Transport(app.conf.broker_consumer, app)


async def with_consumer(
    app: faust.App, work: Callable[[AIOKafkaConsumer], Awaitable[_Result]]
) -> _Result:
    """Runs `work` in the thread that owns the app's consumer."""
    thread = app.consumer._thread  # type: ignore[attr-defined]
    result: _Result = await thread.call_thread(work, thread._ensure_consumer())
    return result
