"""A role as a Faust app: one agent that takes whole batches, one batch at a time."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Awaitable
from functools import partial
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import (
    CommitFailedError,
    CorruptRecordException,
    OffsetOutOfRangeError,
    UnsupportedCodecError,
)
from faust.app.base import BootStrategy

from grounded_decision.errors import UserError
from worker.kafka.client.assignor import assignor_for
from worker.kafka.client.fetching import MAX_FETCH_BYTES, Batch, fetch
from worker.kafka.serde.registry import RegistryUnavailable
from worker.runtime.gaps import offset_to_resume_at
from worker.runtime.ownership import Tenure
from worker.runtime.private_faust import OneMessagePerFetch, feed_with_batches, with_consumer
from worker.runtime.role import Role
from worker.topics.status import RoleReport

# A dead worker's partitions move after this long.
SESSION_TIMEOUT_MS = 8_000
STALLED_AFTER_S = 60
log = logging.getLogger(__name__)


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


class Stage:
    def __init__(self, role: Role) -> None:
        self._role = role
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # Set when the next report should not wait for its turn.
        self.news = asyncio.Event()
        self._config, self._soundings = role.config, role.context.soundings
        self._group = role.names.group(role.name)
        self._assigned: set[TopicPartition] | None = None
        self._tenure: Tenure | None = None
        # The next offset of each claimed partition. Replaced, never changed, so that a batch
        # fetched for any other state of affairs is known by identity.
        self._positions: dict[TopicPartition, int] = {}
        self._working = asyncio.Lock()
        self._wants_batch = asyncio.Event()
        self._next_batch_at = 0.0
        self._paused_by: str | None = None
        self._moved_at = time.monotonic()
        self._has_worked = False
        self.app = self._new_app()

    async def stop(self) -> None:
        """Finishes the batch in hand, then leaves the group."""
        await self._on_revoked()
        await with_consumer(self.app, lambda consumer: consumer.stop())

    async def abandon(self) -> None:
        """After a failure: lets readers and the next owner go on without waiting for time-outs."""
        self._assigned = None
        if self._tenure is not None:
            await self._tenure.abort()
        await with_consumer(self.app, lambda consumer: consumer.stop())

    def report(self) -> RoleReport:
        control, ends = self._role.context.control.state, self._soundings.latest.ends
        report = RoleReport(
            self._role.name, control_offset=control.offset, has_worked=self._has_worked
        )
        report.params = control.policy.fingerprint if control.policy else None
        report.counters = [(*key, count) for key, count in self._role.counters.items()]
        for partition, position in sorted(self._positions.items()):
            report.partitions.setdefault(partition.topic, []).append(partition.partition)
            behind = max(ends.get(partition, 0) - position, 0)
            report.lag[partition.topic] = report.lag.get(partition.topic, 0) + behind
        outage = self._paused_by
        if not self._soundings.control_is_current:
            outage = "cannot confirm that it has read the whole control log"
        unassigned = self._assigned is None or (self._assigned and not self._positions)
        report.not_ready = outage or ("waiting for its partitions" if unassigned else None)
        # Another service's outage is no reason to have this worker restarted.
        if outage or not (unassigned or any(report.lag.values())):
            self._moved_at = time.monotonic()
        report.stalled = time.monotonic() - self._moved_at > STALLED_AFTER_S
        return self._role.complete(report)

    def _new_app(self) -> faust.App:
        app = _App(
            self._group,
            # The consumer comes from `_new_consumer`, so Faust's own address is never dialled.
            broker="kafka://",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            broker_commit_interval=3600,
            ConsumerScheduler=OneMessagePerFetch,
            Monitor=_NoSensors,
        )
        feed_with_batches(app, self._new_consumer, self._next_batch)
        topic = app.topic(*self._role.names.inputs(self._role.name), schema=_AsItIs(), acks=False)

        @app.agent(topic, name=self._role.name)
        async def agent(batches: AsyncIterable[Any]) -> None:
            async for batch in batches:
                await self._or_fail(self._handle(batch))

        app.on_partitions_revoked.connect(self._on_revoked, weak=False)
        app.on_partitions_assigned.connect(self._on_assigned, weak=False)
        return app

    def _new_consumer(self) -> AIOKafkaConsumer:
        return self._config.connection.consumer(
            group_id=self._group,
            partition_assignment_strategy=[assignor_for(self._config.worker_name)],
            session_timeout_ms=SESSION_TIMEOUT_MS,
            rebalance_timeout_ms=15_000,
            heartbeat_interval_ms=1500,
            fetch_max_wait_ms=1000,
            fetch_max_bytes=MAX_FETCH_BYTES,
            max_partition_fetch_bytes=MAX_FETCH_BYTES // 2,
            # The supervisor's health check watches for a stall; a standby never polls.
            max_poll_interval_ms=2**31 - 1,
        )

    async def _on_assigned(self, _app: Any, /, *assigned: Any, **_: Any) -> None:
        self._assigned = {TopicPartition(*partition) for partition in assigned[0]}
        self._wants_batch.set()

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        self._assigned = None
        async with self._working:
            tenure, self._tenure, self._positions = self._tenure, None, {}
            self._paused_by, self._soundings.partitions = None, set()
            self._role.release()
            self.news.set()
            if tenure is not None:
                await tenure.close()

    async def _or_fail(self, work: Awaitable[None]) -> None:
        """Faust would drop the batch and carry on, so a failure ends the process instead."""
        try:
            await work
        except Exception as error:
            self.failure.set_exception(error)
            await asyncio.Event().wait()

    async def _next_batch(self) -> Batch | Exception:
        await self._wants_batch.wait()
        self._wants_batch.clear()
        if (pause_s := self._next_batch_at - time.monotonic()) > 0:
            await asyncio.sleep(pause_s)
        starts = self._positions
        if not starts:
            return Batch(starts)
        wait_s = 0 if self._role.has_backlog else min(self._soundings.interval_s, 1)
        try:
            batch = await with_consumer(self.app, partial(fetch, starts=starts, wait_s=wait_s))
        except Exception as error:
            # Partitions that are taken away during a fetch can fail it in many ways.
            return error if starts is self._positions and self._assigned else Batch({})
        return batch

    async def _handle(self, batch: Batch | Exception) -> None:
        async with self._working:
            began = time.monotonic()
            try:
                if not self._assigned or not self._soundings.control_is_current:
                    self._next_batch_at = began + 0.2
                elif self._tenure is None:
                    await self._claim(self._assigned)
                elif isinstance(batch, Exception):
                    await self._after_failed_fetch(batch)
                elif batch.starts is self._positions:
                    await self._role.handle(batch, self._tenure)
                    self._advance(batch, began)
            except RegistryUnavailable as outage:
                if self._paused_by is None:
                    log.warning("%s Input is paused.", outage)
                self._paused_by, self._next_batch_at = str(outage), time.monotonic() + 1
            except CommitFailedError:
                log.info("The group is rebalancing; the next owner reads these records again.")
                self._assigned = None
        self._wants_batch.set()

    def _advance(self, batch: Batch, began: float) -> None:
        self._positions, self._paused_by = batch.ends, None
        self._has_worked |= bool(batch.records) or batch.is_all
        if batch.is_all or batch.ends != batch.starts:
            self._moved_at = time.monotonic()
        busy = self._role.has_backlog or (batch.records and not batch.is_all)
        self._next_batch_at = 0 if busy else began + self._role.pace_s

    async def _claim(self, partitions: set[TopicPartition]) -> None:
        tenure = Tenure(self._config, self._group, partial(with_consumer, self.app))
        try:
            await tenure.claim(partitions, self._role.context.admin)
        except BaseException:
            await tenure.close()
            raise
        self._tenure = tenure
        await self._soundings.refresh_metadata()
        self._soundings.partitions = partitions
        self._positions = await self._role.take_over(tenure.committed)
        self.news.set()
        log.info("Working on %s.", self.report().partitions)

    async def _after_failed_fetch(self, error: Exception) -> None:
        if isinstance(error, CorruptRecordException | UnsupportedCodecError):
            raise UserError(
                f"A batch of records cannot be unpacked ({error}). Stop the workers and move the "
                f"group {self._group} past it with kafka-consumer-groups --reset-offsets."
            )
        if not isinstance(error, OffsetOutOfRangeError):
            raise error
        asker, skip = self._role.context.control.asker, self._config.skip_lost_records
        self._positions = self._positions | {
            tp: await offset_to_resume_at(asker, tp, self._positions[tp], skip)
            for tp in self._positions.keys() & error.args[0].keys()
        }
