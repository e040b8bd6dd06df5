"""Publishes this worker's reports on the status topic, where `status` reads them."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from grounded_decision.errors import UserError
from worker.config import WorkerConfig
from worker.runtime.clock import now_ms
from worker.supervisor.children import Child
from worker.topics.status import WORKER_REPORTS, RoleReport, WorkerReport

# When nothing changes but the time.
_AT_LEAST_EVERY_S = 3
_AT_MOST_EVERY_S = 0.25
_WITHIN_S = 5


class Publisher:
    def __init__(self, config: WorkerConfig, children: Sequence[Child]) -> None:
        self._config, self._children = config, children
        self._clients = AsyncExitStack()
        self._producer: AIOKafkaProducer | None = None
        self._published: object = None
        self._published_at = 0.0

    async def keep_publishing(self, news: asyncio.Event) -> None:
        while True:
            await news.wait()
            news.clear()
            gist = [_gist(child.report) for child in self._children]
            if gist != self._published or time.monotonic() - self._published_at > _AT_LEAST_EVERY_S:
                self._published, self._published_at = gist, time.monotonic()
                await self.publish()
                await asyncio.sleep(_AT_MOST_EVERY_S)

    async def publish(self) -> None:
        name = self._config.worker_name
        roles = [msgspec.structs.replace(child.report, counters=[]) for child in self._children]
        record = WORKER_REPORTS.encode(WorkerReport(name, now_ms(), roles))
        topic, connection = self._config.names.status, self._config.connection
        try:
            async with asyncio.timeout(_WITHIN_S):
                if self._producer is None:
                    opening = connection.open(connection.producer(acks=1))
                    self._producer = await self._clients.enter_async_context(opening)
                await self._producer.send_and_wait(topic, record, name.encode(), partition=0)
        except (KafkaError, TimeoutError, UserError):
            # The roles report an outage themselves, and the next record replaces a lost one.
            await self.aclose()

    async def aclose(self) -> None:
        self._producer = None
        await self._clients.aclose()


def _gist(report: RoleReport) -> object:
    status = report.status and msgspec.structs.replace(report.status, at_ms=0, feed_silence_ms=0)
    return report.not_ready, report.control_offset, report.partitions, status
