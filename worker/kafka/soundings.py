"""Regular look-ups of end offsets, which tell lag, watermarks and that the control log is read."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from grounded_decision.loop.ledger import Watermark
from grounded_decision.loop.settings import Settings
from worker.kafka.control_log import ControlLog
from worker.kafka.failures import explain
from worker.kafka.outbox import now_ms
from worker.kafka.private_aiokafka import refresh_metadata
from worker.kafka.reading import partitions_of

# A worker that cannot confirm for this long that it knows of every hold stops deciding.
CONTROL_MAX_AGE_S = 10
_MAX_INTERVAL_S = 2
log = logging.getLogger(__name__)


def watermark_interval_ms(settings: Settings) -> int:
    return min(max(settings.cohort_ms // 4, 250), 15_000)


@dataclass(frozen=True, slots=True)
class Sounding:
    """Taken at `time_ms` or just after. The ends include open transactions."""

    time_ms: int
    ends: Mapping[TopicPartition, int]


class Soundings:
    def __init__(self, control: ControlLog, topics: list[str]) -> None:
        self._control, self._topics = control, topics
        self._confirmed_at = -float("inf")
        self.latest = Sounding(0, {})

    @property
    def settings(self) -> Settings:
        settings = self._control.state.settings
        assert settings is not None
        return settings

    @property
    def interval_s(self) -> float:
        return min(watermark_interval_ms(self.settings) / 1000, _MAX_INTERVAL_S)

    @property
    def control_is_current(self) -> bool:
        return time.monotonic() - self._confirmed_at < CONTROL_MAX_AGE_S

    async def take(self) -> Sounding:
        began, time_ms, control = time.monotonic(), now_ms(), self._control
        inputs = [tp for topic in self._topics for tp in partitions_of(control.asker, topic)]
        ends = await control.asker.end_offsets([control.partition, *inputs])
        await control.reach(ends.pop(control.partition) - 1)
        self.latest, self._confirmed_at = Sounding(time_ms, ends), began
        return self.latest

    async def take_with_fresh_metadata(self) -> Sounding:
        await refresh_metadata(self._control.asker, [self._control.partition.topic, *self._topics])
        return await self.take()

    async def keep_taking(self) -> None:
        while True:
            await asyncio.sleep(self.interval_s)
            try:
                await self.take()
            except KafkaError as error:
                if explain(error):
                    raise
                log.warning("The broker does not answer: %s", error)


class WatermarkSource:
    """Gives a watermark when the owned partitions of a topic are processed up to a sounding."""

    def __init__(self, source: str, topic: str, soundings: Soundings) -> None:
        self._source, self._topic, self._soundings = source, topic, soundings
        self._awaited: Sounding | None = None
        self._next_at_ms = 0

    def due(self, processed: Mapping[TopicPartition, int]) -> Watermark | None:
        owned = [partition for partition in processed if partition.topic == self._topic]
        latest, settings = self._soundings.latest, self._soundings.settings
        if not owned or latest.time_ms < self._next_at_ms:
            return None
        # Under steady load the newest sounding may always be ahead, so an older one is kept.
        for sounding in (latest, self._awaited or latest):
            if all(processed[tp] >= sounding.ends.get(tp, float("inf")) for tp in owned):
                self._awaited = None
                self._next_at_ms = sounding.time_ms + watermark_interval_ms(settings)
                return Watermark(
                    self._source,
                    [partition.partition for partition in owned],
                    sum(partition.topic == self._topic for partition in sounding.ends),
                    sounding.time_ms,
                    settings.outcome_window_ms,
                    settings.cohort_ms,
                    bool(settings.silence_means_correct),
                )
        if self._awaited is None and all(partition in latest.ends for partition in owned):
            self._awaited = latest
        return None
