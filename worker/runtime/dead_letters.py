"""A bad record's copy on the dead-letter topic."""

from typing import Any

from aiokafka import TopicPartition

from worker.config import WorkerConfig
from worker.kafka.client.outbox import MAX_BATCH_BYTES, Outbox

# Before the name of each header that the bad record had.
OWN_HEADER = "header."
_MAX_KEY_BYTES = 1024
_MAX_HEADERS_BYTES = 64 * 1024
_MAX_CAUSE_CHARACTERS = 1000
_ROOM_FOR_A_HEADER, _ROOM_FOR_THE_REST = 10, 8192


def add_dead_letter(
    outbox: Outbox, config: WorkerConfig, source: TopicPartition, record: Any, cause: str
) -> None:
    topic = config.names.dead_letters
    headers = {
        "topic": source.topic,
        "partition": source.partition,
        "offset": record.offset,
        "timestamp_ms": record.timestamp,
        "cause": cause[:_MAX_CAUSE_CHARACTERS],
    }
    room = min(config.size_limits.get(topic, MAX_BATCH_BYTES), MAX_BATCH_BYTES) - _ROOM_FOR_THE_REST
    # All of them, since the mapping that will read the record may not have been given yet.
    own = [(OWN_HEADER + name, text) for name, text in record.headers if text is not None]
    size = sum(len(name.encode()) + len(text) + _ROOM_FOR_A_HEADER for name, text in own)
    if size > _MAX_HEADERS_BYTES:
        headers["headers_cut_from_bytes"], own, size = size, [], 0
    room -= size
    value = record.value
    if value is not None and len(value) > room:
        headers["cut_from_bytes"] = len(value)
        value = value[: max(room, 0)]
    if record.key and len(record.key) > _MAX_KEY_BYTES:
        headers["key_cut_from_bytes"] = len(record.key)
    outbox.add(
        topic,
        0,
        value,
        record.key and record.key[:_MAX_KEY_BYTES],
        [(name, str(text).encode(errors="replace")) for name, text in headers.items()] + own,
    )
