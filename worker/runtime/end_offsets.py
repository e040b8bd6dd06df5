"""Regular look-ups of end offsets, which tell lag, watermarks and that the control log is read."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from grounded_decision.loop.records.ledger import Watermark
from grounded_decision.loop.records.settings import Settings
from worker.kafka.client.failures import explain
from worker.kafka.client.outbox import now_ms
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.topics.control import ControlLog

# A worker that cannot confirm for this long that it knows of every hold stops deciding.
CONTROL_MAX_AGE_S = 10
_MAX_INTERVAL_S = 2
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Sounding:
    """Taken at `time_ms` or just after. The ends include open transactions."""

    time_ms: int
    ends: Mapping[TopicPartition, int]
    partition_counts: Mapping[str, int]


class Soundings:
    def __init__(self, control: ControlLog, topics: list[str]) -> None:
        self._control, self._topics = control, topics
        self._confirmed_at = -float("inf")
        self.latest = Sounding(0, {}, {})
        # Those that this process owns.
        self.partitions: set[TopicPartition] = set()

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

    async def keep_taking(self) -> None:
        # Apart, since one input partition with no leader fails a whole look-up.
        await asyncio.gather(
            _repeat(self.confirm_control, lambda: _MAX_INTERVAL_S),
            _repeat(self._take, lambda: self.interval_s),
        )

    async def _take(self) -> None:
        if self.partitions:
            time_ms, asker = now_ms(), self._control.asker
            ends = await asker.end_offsets([*self.partitions])
            counts = {topic: len(asker.partitions_for_topic(topic) or ()) for topic in self._topics}
            self.latest = Sounding(time_ms, ends, counts)


async def _repeat(look_up: Callable[[], Awaitable[None]], interval_s: Callable[[], float]) -> None:
    while True:
        await asyncio.sleep(interval_s())
        try:
            await look_up()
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
                self._next_at_ms = sounding.time_ms + settings.watermark_interval_ms
                return Watermark(
                    self._source,
                    numbers := [partition.partition for partition in owned],
                    max(sounding.partition_counts[self._topic], max(numbers) + 1),
                    sounding.time_ms,
                    settings.outcome_window_ms,
                    settings.cohort_ms,
                    bool(settings.silence_means_correct),
                )
        if self._awaited is None or not self._awaited.ends.keys() >= set(owned):
            self._awaited = latest
        return None
