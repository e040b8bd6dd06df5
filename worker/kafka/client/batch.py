"""A batch of records, and how large the next one may be."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from aiokafka import TopicPartition

from worker.kafka.client.records import Records

LEAST_BYTES, MOST_BYTES = 32 * 2**10, 6 * 2**20
# Well inside a transaction's time, so that a link that turns slower is noticed before it fails one.
_AIM_S = 2


@dataclass(slots=True)
class Batch:
    starts: Mapping[TopicPartition, int]
    # Markers, compaction and aborted records leave gaps, so these can lie beyond the last record.
    ends: dict[TopicPartition, int] = field(default_factory=dict)
    records: dict[TopicPartition, Records] = field(default_factory=dict)
    # Whether the brokers that answer have nothing more to give, open transactions aside.
    is_all: bool = False
    # The limit that it was read under, which also bounds any other work done with it.
    max_bytes: int = MOST_BYTES

    def records_of(self, topic: str) -> Records:
        parts = (records for source, records in self.records.items() if source.topic == topic)
        return Records.joined(parts)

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


class SizeLimit:
    """Starts small, as after any failure, and grows only while work of its size is quick."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self.bytes, self._most_bytes = LEAST_BYTES, most_bytes

    def adapt(self, took_s: float, was_limited: bool) -> None:
        if took_s > _AIM_S:
            self.bytes = max(int(self.bytes * _AIM_S / 2 / took_s), LEAST_BYTES)
        elif was_limited and took_s < _AIM_S / 2:
            self.bytes = min(2 * self.bytes, self._most_bytes)
