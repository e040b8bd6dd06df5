"""Puts one source's entries and watermarks on the ledger."""

from collections.abc import Mapping

from aiokafka import TopicPartition

from grounded_decision.loop.records.ledger import (
    ENTRIES,
    Decisions,
    Entry,
    Outcomes,
    partition_entries,
)
from worker.config import WorkerConfig
from worker.kafka.client.outbox import Outbox
from worker.runtime.end_offsets import Soundings, WatermarkSource


class LedgerWriter:
    def __init__(self, config: WorkerConfig, soundings: Soundings, source: str) -> None:
        self._topic = config.names.ledger
        self._partitions = config.partition_counts[self._topic]
        self._watermarks = WatermarkSource(source, config.names.user_topics[source], soundings)

    def add(self, outbox: Outbox, entry: Decisions | Outcomes) -> None:
        for partition, record in partition_entries(entry, self._partitions):
            outbox.add(self._topic, partition, record)

    def add_to_every_partition(self, outbox: Outbox, entry: Entry) -> None:
        record = ENTRIES.encode(entry)
        for partition in range(self._partitions):
            outbox.add(self._topic, partition, record)

    def add_watermark_if_due(self, outbox: Outbox, processed: Mapping[TopicPartition, int]) -> bool:
        watermark = self._watermarks.due(processed)
        if watermark is not None:
            self.add_to_every_partition(outbox, watermark)
        return watermark is not None
