"""Publishes this worker's reports on the status topic, where `status` reads them."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from worker.config import WorkerConfig
from worker.runtime.clock import now_ms
from worker.supervisor.children import Child
from worker.topics.status import WORKER_REPORTS, RoleReport, WorkerReport

# When nothing changes but the time.
_AT_LEAST_EVERY_S = 3
_AT_MOST_EVERY_S = 0.25


class Publisher:
    def __init__(
        self, config: WorkerConfig, producer: AIOKafkaProducer, children: Sequence[Child]
    ) -> None:
        self._config, self._producer, self._children = config, producer, children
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
        topic = self._config.names.status
        # The roles report an outage themselves, and the next record replaces a lost one.
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(2):
                await self._producer.send_and_wait(topic, record, name.encode(), partition=0)


def _gist(report: RoleReport) -> object:
    status = report.status and msgspec.structs.replace(report.status, at_ms=0, feed_silence_ms=0)
    return report.not_ready, report.control_offset, report.partitions, status
