"""One batch: what the owned partitions hold from given offsets on."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from worker.kafka.client.private_aiokafka import position_if_known

# These two bound a batch, and only one batch is in hand at a time.
MAX_RECORDS = 20_000
MAX_FETCH_BYTES = 6 * 2**20
_FRESH_FOR_S = 10


@dataclass(slots=True)
class Batch:
    starts: Mapping[TopicPartition, int]
    # Markers and aborted records leave gaps, so these can lie beyond the last record.
    ends: dict[TopicPartition, int] = field(default_factory=dict)
    records: dict[TopicPartition, list[Any]] = field(default_factory=dict)
    # Whether the broker has just said that nothing more can be read, open transactions aside.
    is_all: bool = False

    def records_of(self, topic: str) -> list[Any]:
        parts = (records for source, records in self.records.items() if source.topic == topic)
        return list(chain.from_iterable(parts))

    def spans(self, topic: str) -> Iterator[tuple[TopicPartition, int, int]]:
        """Where each partition's records start and stop in `records_of`."""
        stop = 0
        for source, records in self.records.items():
            if source.topic == topic:
                yield source, stop, (stop := stop + len(records))

    def locate(
        self, topic: str, faults: Mapping[int, str]
    ) -> Iterator[tuple[TopicPartition, Any, str]]:
        """The partition, record and cause of faults given by their place in `records_of`."""
        places = sorted(faults)
        for source, start, stop in self.spans(topic):
            for place in places[bisect_left(places, start) : bisect_left(places, stop)]:
                yield source, self.records[source][place - start], faults[place]


async def fetch(
    consumer: AIOKafkaConsumer, starts: Mapping[TopicPartition, int], wait_s: float
) -> Batch:
    """Waits up to `wait_s` for a record. A batch that is lost on its way is simply fetched anew."""
    for partition, start in starts.items():
        if position_if_known(consumer, partition) != start:
            consumer.seek(partition, start)
    records = await consumer.getmany(max_records=MAX_RECORDS)
    count = sum(map(len, records.values()))
    if count < MAX_RECORDS // 4:
        # What lay ready was fetched before the last commit. Newer records are a round trip away.
        newer = await consumer.getmany(
            timeout_ms=3 if count else wait_s * 1000, max_records=MAX_RECORDS - count
        )
        for partition, more in newer.items():
            records.setdefault(partition, []).extend(more)
    ends = {tp: position_if_known(consumer, tp) or start for tp, start in starts.items()}
    fresh_ms = (time.time() - _FRESH_FOR_S) * 1000
    is_all = all(
        (consumer.last_poll_timestamp(tp) or 0) > fresh_ms
        and end >= consumer.last_stable_offset(tp)
        for tp, end in ends.items()
    )
    return Batch(starts, ends, records, is_all)
