"""Records that are to be written together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from aiokafka import TopicPartition

from worker.kafka.client.packing import Headers, Packed, Strings, pack

# Under the default max.message.bytes. A topic's own limit is used where it is lower.
MAX_BATCH_BYTES = 1_000_000

# In the order in which they are to be written.
Batches = list[tuple[TopicPartition, Packed]]
_Runs = tuple[Sequence[tuple[int, int]], Strings, Strings, Sequence[Headers] | None]


@dataclass(slots=True)
class _Queue:
    keys: list[Any]
    values: list[Any]
    # None while no record has any.
    headers: list[Headers] | None = None


class Outbox:
    def __init__(self) -> None:
        self._queues: defaultdict[str, dict[int, _Queue]] = defaultdict(dict)
        self._spread: list[tuple[str, _Runs]] = []

    def extend(
        self,
        topic: str,
        partition: int,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None = None,
    ) -> None:
        if values:
            queue = self._queues[topic].setdefault(partition, _Queue([], []))
            if headers or queue.headers:
                queue.headers = queue.headers or [[]] * len(queue.values)
                queue.headers += headers or [[]] * len(values)
            queue.keys += keys
            queue.values += values

    def add(
        self,
        topic: str,
        partition: int,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers | None = None,
    ) -> None:
        self.extend(topic, partition, [key], [value], [headers] if headers else None)

    def spread(
        self,
        topic: str,
        spans: Sequence[tuple[int, int]],
        keys: Strings,
        values: Strings,
        headers: Sequence[Headers] | None = None,
    ) -> None:
        """Many records at once, ahead of any others. `spans` has a partition and a count each."""
        self._spread.append((topic, (spans, keys, values, headers)))

    def packed(self, size_limits: Mapping[str, int]) -> Batches:
        queued = [(topic, _as_runs(queues)) for topic, queues in self._queues.items()]
        return [
            (TopicPartition(topic, partition), batch)
            for topic, runs in self._spread + queued
            for partition, batch in pack(
                *runs, min(size_limits.get(topic, MAX_BATCH_BYTES), MAX_BATCH_BYTES)
            )
        ]


def _as_runs(by_partition: Mapping[int, _Queue]) -> _Runs:
    queues, headers = by_partition.values(), None
    if any(queue.headers for queue in queues):
        headers = [*chain(*(queue.headers or [[]] * len(queue.values) for queue in queues))]
    return (
        [(partition, len(queue.values)) for partition, queue in by_partition.items()],
        [*chain(*(queue.keys for queue in queues))],
        [*chain(*(queue.values for queue in queues))],
        headers,
    )
