"""Regular look-ups of end offsets, which tell lag, watermarks and that the control log is read."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from grounded_decision.loop.records.settings import Settings
from worker.kafka.client.failures import explain
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.kafka.client.reading import with_a_leader
from worker.runtime.clock import steady_ms
from worker.topics.control import ControlLog

# A worker that cannot confirm for this long that it knows of every hold stops deciding.
CONTROL_MAX_AGE_S = 10
_MAX_INTERVAL_S = 2
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LookUp:
    """Made at `time_ms` or just after. The ends include open transactions."""

    time_ms: int
    # The same moment by `time.monotonic`.
    made_at: float
    ends: Mapping[TopicPartition, int]
    partition_counts: Mapping[str, int]


class EndOffsets:
    def __init__(self, control: ControlLog, topics: list[str]) -> None:
        self._control, self._topics = control, topics
        self._confirmed_at = -float("inf")
        self.latest = LookUp(0, -float("inf"), {}, {})
        # Those that this process owns.
        self.partitions: set[TopicPartition] = set()

    @property
    def retired_sources(self) -> dict[str, int]:
        return self._control.state.retired_sources

    @property
    def settings(self) -> Settings:
        settings = self._control.state.settings
        assert settings is not None
        return settings

    @property
    def interval_s(self) -> float:
        return min(self.settings.watermark_interval_ms / 1000, _MAX_INTERVAL_S)

    @property
    def control_is_current(self) -> bool:
        return time.monotonic() - self._confirmed_at < CONTROL_MAX_AGE_S

    async def confirm_control(self) -> None:
        began = time.monotonic()
        await self._control.catch_up()
        self._confirmed_at = began

    async def refresh_metadata(self) -> None:
        await refresh_metadata(self._control.asker, [self._control.partition.topic, *self._topics])

    async def keep_looking_up(self) -> None:
        # Apart, so that trouble with an input partition cannot pause the others.
        await asyncio.gather(
            _repeat(self.confirm_control, lambda: _MAX_INTERVAL_S),
            _repeat(self._look_up, lambda: self.interval_s),
        )

    async def _look_up(self) -> None:
        if not self.partitions:
            return
        time_ms, made_at, asker = steady_ms(), time.monotonic(), self._control.asker
        if len(led := with_a_leader(asker, self.partitions)) < len(self.partitions):
            await self.refresh_metadata()
        ends = await asker.end_offsets(led)
        counts = {topic: len(asker.partitions_for_topic(topic) or ()) for topic in self._topics}
        self.latest = LookUp(time_ms, made_at, ends, counts)


async def _repeat(look_up: Callable[[], Awaitable[None]], interval_s: Callable[[], float]) -> None:
    while True:
        await asyncio.sleep(interval_s())
        try:
            await look_up()
        except KafkaError as error:
            if explain(error):
                raise
            log.warning("The broker does not answer: %s", error)
