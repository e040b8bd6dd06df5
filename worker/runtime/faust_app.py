"""A role as a Faust app: a member of its consumer group, with one agent that takes batches."""

import logging
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

import faust
from aiokafka import TopicPartition
from faust.app.base import BootStrategy
from faust.tables import TableManager

from worker.config import WorkerConfig
from worker.kafka.client.assignor import assignor_for
from worker.kafka.client.private_aiokafka import GroupMember
from worker.runtime.private_faust import OneMessagePerFetch, feed_with_batches

# A dead worker's partitions move after this long.
SESSION_TIMEOUT_MS = 8_000


class _Boot(BootStrategy):
    enable_kafka_producer = False
    enable_web = False


class _App(faust.App):
    BootStrategy = _Boot
    logger = logging.getLogger("faust.app")


class _AsItIs(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class _NoSensors(faust.Monitor):
    """Faust's own monitor samples every second, and would count batches as events."""

    async def start(self) -> None:
        """Nothing to sample."""


class _NoTables(TableManager):
    logger = logging.getLogger("faust.tables")

    async def sleep(self, *_: Any, **__: Any) -> None:
        """Faust waits a second for tables to be declared before it subscribes."""


def new_app(
    config: WorkerConfig,
    role: str,
    *,
    next_batch: Callable[[], Awaitable[object]],
    handle: Callable[[Any], Awaitable[None]],
    on_assigned: Callable[[set[TopicPartition]], None],
    on_revoked: Callable[[], Awaitable[None]],
) -> faust.App:
    app = _App(
        config.names.group(role),
        # The consumer comes from `_new_member`, so Faust's own address is never dialled.
        broker="kafka://",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        broker_commit_interval=3600,
        ConsumerScheduler=OneMessagePerFetch,
        Monitor=_NoSensors,
        TableManager=_NoTables,
    )
    feed_with_batches(app, lambda: _new_member(config, role), next_batch)
    topic = app.topic(*config.names.inputs(role), schema=_AsItIs(), acks=False)

    @app.agent(topic, name=role)
    async def agent(batches: AsyncIterable[Any]) -> None:
        async for batch in batches:
            await handle(batch)

    async def assigned(_app: Any, /, *partitions: Any, **_: Any) -> None:
        on_assigned({TopicPartition(*partition) for partition in partitions[0]})

    async def revoked(*_: Any, **__: Any) -> None:
        await on_revoked()

    app.on_partitions_revoked.connect(revoked, weak=False)
    app.on_partitions_assigned.connect(assigned, weak=False)
    return app


def _new_member(config: WorkerConfig, role: str) -> Any:
    return config.connection.consumer(
        GroupMember,
        group_id=config.names.group(role),
        partition_assignment_strategy=[assignor_for(config.worker_name)],
        session_timeout_ms=SESSION_TIMEOUT_MS,
        rebalance_timeout_ms=15_000,
        heartbeat_interval_ms=1500,
        # It never polls. The batch loop watches for a stall.
        max_poll_interval_ms=2**31 - 1,
    )
