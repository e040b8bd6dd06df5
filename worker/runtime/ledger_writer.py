"""Puts one source's entries and watermarks on the ledger."""

from collections.abc import Mapping

from aiokafka import TopicPartition

from grounded_decision.loop.records.ledger import (
    ENTRIES,
    Decisions,
    Entry,
    Outcomes,
    Watermark,
    partition_entries,
)
from worker.config import WorkerConfig
from worker.kafka.client.outbox import Outbox
from worker.runtime.end_offsets import EndOffsets, LookUp


class LedgerWriter:
    def __init__(self, config: WorkerConfig, end_offsets: EndOffsets, source: str) -> None:
        self._topic = config.names.ledger
        self._partitions = config.partition_counts[self._topic]
        self._source, self._input = source, config.names.user_topics[source]
        self._end_offsets = end_offsets
        self._awaited: LookUp | None = None
        self._next_watermark_at = -float("inf")

    def add(self, outbox: Outbox, entry: Decisions | Outcomes) -> None:
        for partition, record in partition_entries(entry, self._partitions):
            outbox.add(self._topic, partition, record)

    def add_to_every_partition(self, outbox: Outbox, entry: Entry) -> None:
        record = ENTRIES.encode(entry)
        for partition in range(self._partitions):
            outbox.add(self._topic, partition, record)

    def add_watermark_if_due(self, outbox: Outbox, processed: Mapping[TopicPartition, int]) -> bool:
        """It is due once the owned partitions are processed up to a look-up of their ends."""
        owned = [partition for partition in processed if partition.topic == self._input]
        latest = self._end_offsets.latest
        if not owned or latest.made_at < self._next_watermark_at:
            return False
        # Under steady load the newest look-up may always be ahead, so an older one is kept.
        for look_up in (latest, self._awaited or latest):
            if all(processed[tp] >= look_up.ends.get(tp, float("inf")) for tp in owned):
                self.add_to_every_partition(outbox, self._watermark(owned, look_up))
                interval_s = self._end_offsets.settings.watermark_interval_ms / 1000
                self._awaited, self._next_watermark_at = None, look_up.made_at + interval_s
                return True
        if self._awaited is None or not self._awaited.ends.keys() >= set(owned):
            self._awaited = latest
        return False

    def _watermark(self, owned: list[TopicPartition], look_up: LookUp) -> Watermark:
        numbers, settings = [partition.partition for partition in owned], self._end_offsets.settings
        return Watermark(
            self._source,
            numbers,
            max(look_up.partition_counts[self._input], max(numbers) + 1),
            look_up.time_ms,
            settings.outcome_window_ms,
            settings.cohort_ms,
            bool(settings.silence_means_correct),
            self._end_offsets.retired_sources,
        )
