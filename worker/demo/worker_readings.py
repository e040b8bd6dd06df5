"""What the running worker says of itself, on its status topic and at /metrics."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from aiokafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from grounded_decision.loop.monitor.status import SegmentStatus, Status
from worker.demo.brokers import DemoBroker
from worker.kafka.client.reader import open_reader
from worker.metrics.catalogue import CATALOGUE
from worker.topics.junk import without_junk
from worker.topics.status import WORKER_REPORTS

_POLL_S = 0.25
_DECISIONS, _HOLDS = CATALOGUE["decisions"].full_name, CATALOGUE["holds"].full_name


@dataclass(frozen=True)
class WorkerReading:
    # The monitor's figures.
    status: Status
    # The decider's, which are fresher: decisions by verdict, and holds by reason.
    verdicts: Counter[str]
    holds: Counter[str]

    @property
    def segment(self) -> SegmentStatus:
        return self.status.segments[0]


async def read_worker(broker: DemoBroker, url: str) -> AsyncGenerator[WorkerReading, None]:
    """Four a second, from the moment when every role is ready."""
    connection, topic = broker.connection, broker.names.status
    async with aiohttp.ClientSession(url) as http:
        while not await _is_ready(http):  # noqa: ASYNC110 (another process has no event to await)
            await asyncio.sleep(_POLL_S)
        async with open_reader(connection, poll_ms=100) as reader:
            status, positions = None, {TopicPartition(topic, 0): 0}
            while True:
                batch = await reader.read(positions, _POLL_S)
                positions = batch.ends
                for _, report in without_junk(WORKER_REPORTS, batch.records_of(topic)):
                    for role in report.roles:
                        status = role.status or status
                if status is not None:
                    yield WorkerReading(status, *await _counters(http))


async def _is_ready(http: aiohttp.ClientSession) -> bool:
    with suppress(aiohttp.ClientError):
        async with http.get("/readyz") as response:
            return response.ok
    return False


async def _counters(http: aiohttp.ClientSession) -> tuple[Counter[str], Counter[str]]:
    async with http.get("/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    verdicts: Counter[str] = Counter()
    holds: Counter[str] = Counter()
    for sample in (sample for family in families for sample in family.samples):
        if sample.name == _DECISIONS:
            verdicts[sample.labels["verdict"]] = int(sample.value)
        elif sample.name == _HOLDS:
            holds[sample.labels["reason"]] = int(sample.value)
    return verdicts, +holds
